"""Later loads of every kind leave an erased person out, or stop."""

import json
import shutil

from tests.erasure.shop import ADA, PEOPLE, SUBJECTS, counts, csv
from tests.projects import outcomes

KEY = "CONTRACTFORGE_SECRET_ERASURE_KEY"


def test_a_backfill_a_full_refresh_and_a_shadow_run_leave_them_out(shop):
    window = "execution: {window: {column: day, every: 1 day, start: 2026-01-01, end: 2026-01-02}}\n"
    shop.with_people("upsert").with_orders(f"mode: replace\n{window}")
    before = shop.run()["people"]["run_id"]
    shop.run("people", "--shadow", "trial")

    assert counts(shop.erase(ADA))["main.trial.people"] == (1, 0)

    assert shop.run("orders", "--from", "2026-01-01", "--to", "2026-01-02")["orders"]["rows_erased"] == 2
    assert outcomes(shop.run("people", "--full-refresh")["people"]) == {"erased": 1, "inserted": 2}
    assert shop.run("people", "--shadow", "trial")["people"]["rows_erased"] == 1
    assert "have been erased" in shop.cli("restore", "people", "--to-run", before, "--yes", status=1).output
    assert shop.column("orders", "order_id") == [2]
    assert shop.holding() == []


def test_a_slice_whose_new_rows_are_all_theirs_loses_its_earlier_rows(shop):
    shop.write("people.csv", PEOPLE)
    shop.bundle("people", csv("people.csv"), f"mode: replace\nreplace_by: region\n{SUBJECTS}")
    shop.run()
    shop.erase(ADA)
    shop.write("people.csv", "".join(PEOPLE.splitlines(keepends=True)[:2]))

    assert outcomes(shop.run()["people"]) == {"erased": 1}
    assert shop.column("people", "name") == ["Cy Sample"]


def test_a_lost_key_stops_loads_and_a_lift_lets_one_person_back(shop, monkeypatch):
    monkeypatch.setenv(KEY, "the first of two keys")
    shop.with_people("upsert").run()
    shop.erase(ADA, "C-10001")
    monkeypatch.delenv(KEY)
    assert "without the erasure key" in shop.run(status=1)["people"]["error_message"]
    monkeypatch.setenv(KEY, "the second of two keys")
    assert "is not the one" in shop.run(status=1)["people"]["error_message"]
    assert "is not the one" in shop.erase("C-10002", status=1)["error_message"]

    shop.erase(ADA, "C-10001", arguments=["--yes", "--start-over"])
    assert outcomes(shop.run()["people"]) == {"erased": 2, "unchanged": 1}
    assert "not on record" in shop.erase("C-10002", arguments=["--yes", "--lift"], status=1)["error_message"]
    shop.erase("C-10001", arguments=["--yes", "--lift", "--reason", "a mistake"])

    assert outcomes(shop.run()["people"]) == {"erased": 1, "inserted": 1, "unchanged": 1}
    assert ("", "LIFTED", "a mistake") in shop.evidence("erasures", "target_table", "status", "reason")
    assert shop.holding([ADA, "of two keys"]) == []
    shop.edit("people.ingestion.yaml", SUBJECTS, "")
    assert "could bring them back" in shop.run(status=1)["people"]["error_message"]


def test_the_plan_and_validate_name_what_is_not_reached(shop):
    shop.with_people("upsert", "watermark_columns: region").write(
        "people.csv", PEOPLE + f"{ADA.lower()},A,a@example.org,B,eu\n"
    )
    shop.bundle("streets", "{type: table, table: s.people}", "mode: overwrite")
    shop.bundle("leads", extra="annotations: {columns: {email: {pii: true}}}")
    shop.run()

    derived, personal = sorted(shop.json("validate", ".")["warnings"], reverse=True)
    assert "main.s.streets is derived from main.s.people but names no customer" in derived
    assert "main.s.leads holds PII but names no customer" in personal
    plan = shop.erase(ADA, arguments=["--dry-run"])
    assert counts(plan) == {"main.s.people": (1, 0)}
    assert {"main.s.streets", "main.s.leads", "1 row of main.s.people", "The watermarks of people", "Backups"} <= {
        each["what"] for each in plan["unreached"]
    }
    assert ADA not in json.dumps(plan)
    assert ADA in shop.column("people", "customer_id")

    shop.edit("people.ingestion.yaml", "customer: customer_id", "customer: custmer_id")
    assert "Did you mean 'customer_id'?" in shop.erase(ADA, status=1)["error_message"]


def test_validate_warns_of_a_load_that_lacks_the_key_or_the_list(shop, monkeypatch):
    def warnings():
        [bundle] = shop.json("validate", ".")["bundles"]
        return " ".join(bundle["warnings"])

    shop.with_people("upsert").run()
    assert warnings() == ""
    monkeypatch.setenv(KEY, "the first of two keys")
    shop.erase(ADA)
    assert warnings() == ""
    monkeypatch.delenv(KEY)
    assert "will fail: people have been erased, and without the erasure key" in warnings()
    monkeypatch.setenv(KEY, "the second of two keys")
    assert "will fail: the erasure key is not the one" in warnings()
    shutil.rmtree(shop.path("main.ops.ctrl_ingestion_erasures"))
    assert "ctrl_ingestion_erasures is lost" in warnings()


def test_a_dry_run_is_printed_as_one_and_its_json_status_is_skipped(shop):
    shop.with_people("upsert").run()
    printed = shop.cli("erase", ".", "--subject", f"customer={ADA}", "--dry-run").output
    assert "DRY RUN  nothing was changed; 1 row" in printed
    assert "SKIPPED" not in printed
    assert shop.erase(ADA, arguments=["--dry-run"])["status"] == "SKIPPED"


def test_the_plan_names_the_other_environments(shop):
    shop.with_people("upsert")
    shop.write("project.yaml", "environments: {dev: dev.yaml, prod: prod.yaml}\ndefault_environment: prod")
    for name in ("dev", "prod"):
        shop.write(f"{name}.yaml", f"parameters: {{place: {name}}}")
    assert "Other environments (dev)" in [
        each["what"] for each in shop.erase(ADA, arguments=["--dry-run"])["unreached"]
    ]


def test_validate_warns_of_changed_subjects_and_of_a_table_that_was_put_back(shop, tmp_path):
    def warnings():
        [bundle] = shop.json("validate", ".")["bundles"]
        return " ".join(bundle["warnings"])

    shop.with_people("upsert").run()
    table, contract = shop.path("main.s.people"), (shop.root / "people.ingestion.yaml").read_text()
    shutil.copytree(table, tmp_path / "backup")
    shop.erase(ADA)
    shop.edit("people.ingestion.yaml", "customer: customer_id", "customer: email")
    assert "by customer_id, which subjects no longer names" in warnings()
    shop.write("people.ingestion.yaml", contract.replace("subjects:", "# subjects:"))
    assert "people names no column for one" in warnings()
    shop.write("people.ingestion.yaml", contract)
    assert warnings() == ""
    shutil.rmtree(table)
    shutil.copytree(tmp_path / "backup", table)
    assert "will fail: main.s.people was put back from before an erasure" in warnings()
