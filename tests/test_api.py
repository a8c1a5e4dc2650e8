import pyarrow as pa
import pytest

from contractforge import ContractError, ingest


def test_a_changed_customer_is_updated_in_place_and_an_unchanged_one_left_alone(project):
    def load(second_email):
        rows = pa.table({"customer_id": [1, 2], "email": ["a@example.org", second_email]})
        ingest(rows, target_schema="raw", target_table="customers", mode="overwrite")
        return ingest(
            source_table="main.raw.customers",
            target_catalog="main",
            target_schema="crm",
            target_table="customers",
            mode="hash_diff_upsert",
            hash_keys=["customer_id"],
            annotations={"columns": {"email": {"pii": {"enabled": True, "type": "email"}}}},
            operations={"business_owner": "sales", "criticality": "high"},
            engine="embedded",
        )

    project.write("project.yaml", "name: shop")
    project.root.joinpath("sub").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTRACTFORGE_ENGINE", "embedded")
        patch.chdir("sub")
        load("b@example.org")
        result = load("new@example.org")
    assert (result["status"], result["rows_updated"], result.rows_unchanged) == ("SUCCESS", 1, 1)
    assert project.rows("customer_id", "email", table="main.crm.customers") == [
        (1, "a@example.org"),
        (2, "new@example.org"),
    ]
    assert set(project.evidence("operations", "business_owner", "status")) == {("sales", "RECORDED")}


def test_an_unknown_keyword_is_a_contract_error(project):
    with pytest.raises(ContractError, match=r"merge_key: unknown key\. Did you mean 'merge_keys'"):
        ingest("s.x", target_table="t", merge_key="id")


def test_a_secret_reaches_the_source_and_nothing_else(embedded, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_MY_SHOP_FOLDER", "s3cr3t")
    source = {"type": "json", "path": "{{ secret:my-shop/folder }}/a.json"}
    error = embedded.refuses(source, r"no file matches \*\*\*/a.json")
    embedded.file("s3cr3t/a.json", '{"id": 1}')
    assert embedded.load(source).rows_inserted == 1
    assert "s3cr3t" not in repr(dict(error.result)) + embedded.all_evidence_but_quarantine()


def test_nanoseconds_are_refused_and_not_cut(embedded):
    embedded.load(pa.table({"at": pa.array([1_000], pa.timestamp("ns"))}))
    embedded.refuses(pa.table({"at": pa.array([1_001], pa.timestamp("ns"))}), "nanoseconds")
