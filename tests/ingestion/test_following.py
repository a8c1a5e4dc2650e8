"""`refresh` on the embedded engine: which slices are computed, and that the table equals an overwrite."""

import random
import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from contractforge.ingestion.progress import following
from tests.test_docs import blocks

BOOKINGS = pa.schema({"id": pa.int64(), "booked_on": pa.date32(), "hotel": pa.string(), "amount": pa.int64()})
QUERY = "SELECT booked_on AS day, sum(amount) AS total FROM bookings GROUP BY 1"


def day(number):
    return number and date(2026, 1, 1) + timedelta(days=number - 1)


class Shop:
    """`main.s.t` follows `main.s.bookings`, which another tool writes."""

    def __init__(self, lab):
        self.lab = lab

    def add(self, *rows, mode="append", **options):
        values = [dict(zip(BOOKINGS.names, (n, day(on), "a", amount), strict=True)) for n, on, amount in rows]
        self.write("bookings", pa.Table.from_pylist(values, BOOKINGS), mode, **options)

    def write(self, name, rows, mode="overwrite", **options):
        write_deltalake(self.lab.path(f"main.s.{name}"), rows, mode=mode, **options)

    @property
    def bookings(self):
        return self.lab.delta("main.s.bookings")

    def contract(self, query=QUERY, by=None, **keys):
        by = by or {"day": "booked_on"}
        refresh = {"mode": "replace", "replace_by": list(by), "refresh": {"changed_in": "bookings", "by": by}}
        return {"rows": {"type": "sql", "query": query}, **refresh, **keys}

    def refresh(self, *arguments, **keys):
        return self.lab.load(**self.contract(*arguments, **keys))

    def note(self, *arguments, **keys):
        return self.refresh(*arguments, **keys).refresh_note

    def refuses(self, match, *arguments, **keys):
        self.lab.refuses(match=match, **self.contract(*arguments, **keys))

    def totals(self):
        return {when.day: total for when, total in self.lab.rows("day", "total")}


@pytest.fixture
def shop(embedded):
    shop = Shop(embedded)
    shop.add((1, 1, 10), (2, 1, 5), (3, 2, 7), (4, 3, 1))
    return shop


def test_only_the_slices_of_rows_that_really_differ_are_computed(shop):
    assert shop.note() == "all slices, because no earlier run has recorded what it read"
    version = shop.lab.delta().version()
    assert shop.note() == "no slice, because no input has changed"
    assert shop.lab.delta().version() == version

    shop.bookings.update({"booked_on": "DATE '2026-01-04'"}, predicate="id = 4")  # rewrites the one file
    dry = shop.refresh(dry_run=True)
    assert "day 2026-01-03 would lose 1 and get 0" in dry.summary()
    moved = shop.refresh()
    assert (moved.rows_read, moved.rows_overwritten, moved.slices_replaced) == (1, 1, 2)
    assert "(computed 2 slices, in which rows of main.s.bookings have changed)" in moved.summary()
    assert shop.totals() == {1: 15, 2: 7, 4: 1}

    shop.bookings.update({"hotel": "'b'"})
    assert shop.note() == "no slice, because no value that the query uses has changed"
    shop.add((1, 1, 10))  # a second copy of a row
    assert shop.refresh().slices_replaced == 1
    assert shop.totals() == {1: 25, 2: 7, 4: 1}
    assert (moved.refresh_note,) in shop.lab.evidence("runs", "refresh_note")


def test_files_of_other_slices_are_not_read_and_optimize_changes_nothing(shop):
    shop.add((5, 9, 1))
    shop.bookings.optimize.compact()
    shop.add((6, 20, 1))
    shop.refresh()
    shop.bookings.optimize.compact()
    shop.bookings.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert shop.note() == "no slice, because no value that the query uses has changed"
    [old] = shop.lab.path("main.s.bookings").glob("*.parquet")
    old.write_bytes(b"\0" * old.stat().st_size)
    shop.add((7, -30, 2), (8, 25, 3))
    assert shop.refresh().slices_replaced == 2


def made_again(shop):
    shutil.rmtree(shop.lab.path("main.s.bookings"))
    shop.add((1, 1, 10), (2, 1, 5), (3, 2, 7))
    shop.add((4, 3, 2))


def put_back(shop):
    """To before the last run, and then on to the same version by another commit."""
    (shop.lab.path("main.s.bookings") / "_delta_log" / f"{1:020}.json").unlink()
    shop.bookings.update({"amount": "2"}, predicate="id = 4")


def vacuumed(shop):
    shop.bookings.update({"amount": "amount * 2"}, predicate="id = 4")
    shop.bookings.vacuum(0, dry_run=False, enforce_retention_duration=False)


def log_expired(shop):
    shop.add((9, 3, 1))
    shop.bookings.create_checkpoint()
    for version in (0, 1):
        (shop.lab.path("main.s.bookings") / "_delta_log" / f"{version:020}.json").unlink()


def widened(shop):
    shop.write(
        "bookings", pa.table({"booked_on": [day(3)], "amount": [1], "note": ["x"]}), "append", schema_mode="merge"
    )


def column_renamed(shop):
    shop.add((9, 3, 1))
    shop.write("bookings", pa.table(shop.bookings.scan()).rename_columns({"hotel": "house"}), schema_mode="overwrite")


def target_edited(shop):
    shop.add((9, 3, 1))
    shop.lab.delta().delete("total = 7")


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (made_again, "main.s.bookings was dropped and made again"),
        (put_back, "main.s.bookings was put back from a copy"),
        (vacuumed, "main.s.bookings can no longer be compared"),
        (log_expired, "main.s.bookings no longer has the version"),
        (widened, "main.s.bookings has other columns"),
        (column_renamed, "main.s.bookings has other columns"),
        (target_edited, "the table has been changed since its last refresh"),
    ],
)
def test_all_slices_are_computed_when_the_changes_cannot_be_told(shop, event, reason):
    shop.add((5, 3, 0))
    shop.refresh()
    event(shop)
    assert shop.note().startswith(f"all slices, because {reason}")
    assert shop.totals() == {1: 15, 2: 7, 3: 2}


def test_another_input_a_parameter_and_the_contract_count_only_when_they_change(shop):
    query = """SELECT booked_on AS day, sum(amount * rate) AS total FROM bookings JOIN rates USING (hotel)
        WHERE amount > CAST({{ parameter:least }} AS INT) GROUP BY 1"""
    rates, keys = pa.table({"hotel": ["a"], "rate": [2]}), {"parameters": {"least": 0}}
    shop.write("rates", rates)
    shop.refresh(query, **keys)
    shop.write("rates", rates)
    assert shop.note(query, parameters={"least": 0, "unused": 1}, operations={"criticality": "high"}).startswith("no ")
    shop.write("rates", pa.table({"hotel": ["a"], "rate": [3]}))
    assert shop.note(query, **keys) == "all slices, because main.s.rates has changed"
    keys = {"parameters": {"least": 1}}
    assert shop.note(query, **keys) == "all slices, because a parameter has changed"
    assert shop.totals() == {1: 45, 2: 21}
    assert shop.note(query, filter_expression="total > 30", **keys) == "all slices, because the contract has changed"
    assert shop.totals() == {1: 45}


def test_a_query_with_the_clock_is_always_computed_in_full(shop):
    query = QUERY.replace("GROUP", "WHERE booked_on < current_date() + 36500 GROUP")
    shop.refresh(query)
    assert shop.note(query) == "all slices, because the query depends on the clock, chance or the user"


def test_an_emptied_input_empties_the_table_only_with_allow_empty(shop):
    shop.refresh()
    shop.bookings.delete()
    shop.refuses("would lose the 3 that it has.*allow_empty")
    shop.refresh(allow_empty=True)
    assert shop.totals() == {}


def test_a_row_that_moves_to_another_slice_does_not_break_the_grain(shop):
    query, keys = "SELECT booked_on AS day, id, amount AS total FROM bookings", {"grain": "id"}
    shop.refresh(query, **keys)
    shop.bookings.update({"booked_on": "DATE '2026-01-04'"}, predicate="id = 4")
    assert shop.refresh(query, **keys).slices_replaced == 2
    shop.add((4, 9, 1))
    shop.refuses("1 duplicate key on .id.", query, **keys)


def test_filters_and_transforms_can_empty_a_slice_and_fill_it_again(shop):
    query = "SELECT booked_on, hotel, amount FROM bookings"
    keys = {
        "column_mapping": {"booked_on": "day"},
        "filter_expression": "amount > 1",
        "transform": {"derive": {"total": "amount * 2"}, "deduplicate": {"keys": "day", "order_by": "amount DESC"}},
    }
    shop.refresh(query, **keys)
    assert shop.totals() == {1: 20, 2: 14}
    shop.bookings.update({"amount": "8 - amount"}, predicate="id > 2")
    assert shop.note(query, **keys).startswith("2 slices")
    assert shop.totals() == {1: 20, 3: 14}


def test_rules_about_the_whole_load_see_the_slices_that_stay(shop):
    keys = {"quality_rules": {"min_rows": 3, "unique_key": "total"}}
    shop.refresh(**keys)
    shop.add((5, 3, 1))
    assert shop.refresh(**keys).rows_read == 1
    shop.add((6, 3, 5))
    shop.refuses("1 duplicate key on .total.", **keys)
    shop.bookings.delete("booked_on = '2026-01-03'")
    shop.refuses("2 rows, and 3 are required", **keys)


def test_a_quarantined_row_leaves_no_stale_one_and_a_null_slice_is_judged(shop):
    keys = {
        "on_quality_fail": "quarantine",
        "quality_rules": {"expressions": [{"name": "n", "expression": "total > 0"}]},
    }
    shop.refresh(**keys)
    shop.add((5, 3, -9), (6, None, 4))
    result = shop.refresh(**keys)
    assert (result.rows_read, result.rows_quarantined) == (2, 2)
    assert shop.totals() == {1: 15, 2: 7}
    shop.refuses("day is null")


def test_a_commit_during_the_run_is_left_to_the_next(shop, monkeypatch):
    shop.refresh()
    shop.add((5, 1, 1))
    narrow = following.Following.narrow

    def meanwhile(self, wanted):
        shop.add((6, 1, 100), (7, 2, 100))
        return narrow(self, wanted)

    with monkeypatch.context() as patch:
        patch.setattr(following.Following, "narrow", meanwhile)
        shop.refresh()
    assert shop.totals() == {1: 16, 2: 7, 3: 1}
    shop.refresh()
    assert shop.totals() == {1: 116, 2: 107, 3: 1}


def test_a_slice_that_a_join_spells_differently_fails_the_run(shop):
    shop.write("codes", pa.table({"code": ["1", "2", "3", "4", "05"]}))
    query, by = "SELECT c.code, amount FROM bookings b JOIN codes c ON c.code = b.id", {"code": "id"}
    shop.refresh(query, by)
    shop.add((5, 1, 1))
    shop.refuses("refresh.by: the query gave 1 rows in other slices", query, by)
    shop.refuses("refresh.by: the query gave 1 rows in other slices", query, by, full_refresh=True)


def test_another_tables_column_that_hides_an_alias_fails_the_run(shop):
    shop.write("hotels", pa.table({"hotel": ["a"], "d": [day(20)]}))
    query = "SELECT booked_on AS d, d AS day FROM bookings JOIN hotels USING (hotel)"
    shop.refuses("refresh.by: the query gave 4 rows in other slices", query)


def test_a_column_that_hides_an_alias_is_found_when_the_table_is_known(shop):
    shop.refuses("refresh.by.day: must be the expression", "SELECT booked_on AS id, id AS day FROM bookings")


def test_a_value_that_the_query_leaves_out_may_fail_in_by(embedded):
    shop = Shop(embedded)
    query = "SELECT 100 div n AS share, count(*) AS total FROM bookings WHERE n <> 0 GROUP BY 1"
    shop.write("bookings", pa.table({"n": [0, 50]}))
    shop.refresh(query, {"share": "100 div n"})
    shop.write("bookings", pa.table({"n": [25]}), "append")
    assert "refresh.by can't be computed" in shop.note(query, {"share": "100 div n"})
    assert embedded.rows("share", "total") == [(2, 1), (4, 1)]


def test_a_historical_input_a_restore_of_either_table_and_a_replay(project):
    project.write("rows.csv", "id,region,amount\n1,eu,10\n2,us,5\n")
    project.bundle("people", extra="mode: historical\nmerge_keys: id")
    rule = "on_quality_fail: quarantine\nquality_rules: {expressions: [{name: small, expression: total < 50}]}"
    refresh = f"mode: replace\nreplace_by: region\nrefresh: {{changed_in: people, by: {{region: region}}}}\n{rule}"
    project.bundle("t", "{type: sql, query_file: t.sql}", refresh)
    project.write("t.sql", "SELECT region, sum(amount) AS total FROM people WHERE is_current GROUP BY region")

    def run(path="."):
        return {each["ingest"]["bundle"]: each["ingest"] for each in project.json("run", path)["bundles"]}

    first = run()
    project.edit("rows.csv", "2,us,5", "2,asia,70")
    assert run()["t"]["refresh_note"].startswith("2 slices")
    assert project.rows("region", "total") == [("eu", 10)]
    project.cli("restore", "t", "--to-run", first["t"]["run_id"], "--yes")
    assert "by a restore" in run("t")["t"]["refresh_note"]
    assert project.rows("region", "total") == [("eu", 10)]
    project.cli("restore", "people", "--to-run", first["people"]["run_id"], "--yes")
    assert run("t")["t"]["refresh_note"].startswith("2 slices")
    project.edit("t.ingestion.yaml", "total < 50", "total < 500")
    project.cli("replay", "t")  # the rejected row is of a slice that has since been emptied
    assert project.rows("region", "total") == [("eu", 10), ("us", 5)]


def test_a_full_refresh_of_the_input_is_compared_and_a_replay_loads_only_the_latest_rejection(project):
    project.write("rows.csv", "id,region,amount\n1,eu,10\n2,us,60\n3,asia,90\n")
    project.bundle("people", extra="mode: upsert\nmerge_keys: id")
    rule = "on_quality_fail: quarantine\nquality_rules: {expressions: [{name: small, expression: total < 50}]}"
    refresh = f"mode: replace\nreplace_by: region\nrefresh: {{changed_in: people, by: {{region: region}}}}\n{rule}"
    project.bundle("t", "{type: sql, query_file: t.sql}", refresh)
    project.write("t.sql", "SELECT region, sum(amount) AS total FROM people GROUP BY region")
    project.cli("run", ".")
    project.edit("rows.csv", "2,us,60", "2,us,70")
    project.cli("run", "people", "--full-refresh")
    assert "1 read: 1 quarantined (computed 1 slice," in project.cli("run", "t").output
    project.edit("t.ingestion.yaml", "total < 50", "total < 500")
    project.cli("replay", "t")
    assert project.rows("region", "total") == [("asia", 90), ("eu", 10), ("us", 70)]


def test_the_manuals_recipe_runs(project):
    [bookings, revenue], [query] = (blocks("docs/aggregates.md", language) for language in ("yaml", "sql"))
    project.write("s_bookings.ingestion.yaml", bookings)
    project.write("g_revenue_by_day.ingestion.yaml", revenue)
    project.write("revenue_by_day.sql", query)
    project.write("bookings.csv", "booking_id,booked_on,amount\n1,2026-03-01,80\n2,2026-03-02,50\n3,2026-03-03,20\n")
    project.cli("run", ".")
    project.edit("bookings.csv", "3,2026-03-03", "3,2026-03-02")
    project.cli("run", "s_bookings")
    assert blocks("docs/aggregates.md", "text")[0] in project.cli("run", "g_revenue_by_day", "--dry-run").output
    project.cli("run", "g_revenue_by_day")
    rows = project.rows("day", "bookings", "revenue", table="main.gold.g_revenue_by_day")
    assert rows == [(date(2026, 3, 1), 1, 80), (date(2026, 3, 2), 2, 70)]


def test_a_table_that_another_bundle_loads_is_refused(project):
    project.bundle("people")
    project.bundle("t")
    project.cli("run", ".")
    refresh = "mode: replace\nreplace_by: region\nrefresh: {changed_in: people, by: {region: region}}"
    project.write("u.ingestion.yaml", f"source: people\ntarget: {{schema: s, table: t}}\n{refresh}")
    assert "refresh would also erase the rows that t loaded" in project.cli("run", "u", status=(1, 2)).output


SHAPES = {
    "by month, with a window function": (
        """SELECT *, rank() OVER (PARTITION BY month ORDER BY total DESC) AS place FROM (
            SELECT trunc(at, 'MM') AS month, hotel, sum(amount) AS total FROM bookings GROUP BY ALL)""",
        {"month": "trunc(at, 'MM')"},
        None,
    ),
    "by local day and hotel, partitioned": (
        """SELECT to_date(from_utc_timestamp(at, 'Asia/Tokyo')) AS day, coalesce(hotel, '?') AS hotel,
            count(DISTINCT amount) AS total FROM bookings WHERE amount > 1 GROUP BY 1, 2""",
        {"day": "to_date(from_utc_timestamp(at, 'Asia/Tokyo'))", "hotel": "coalesce(hotel, '?')"},
        ["hotel"],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_after_any_changes_the_table_equals_an_overwrite(embedded, shape):
    query, by, partitions = SHAPES[shape]
    shop, chance = Shop(embedded), random.Random(shape)
    schema = pa.schema({"id": pa.int64(), "at": pa.timestamp("us", "UTC"), "hotel": pa.string(), "amount": pa.int64()})

    def add(count):
        rows = [
            {
                "id": chance.randrange(12),
                "at": datetime(2026, 1, 25, tzinfo=UTC)
                + timedelta(days=chance.choice([0, 6, 7, 35, 90]), hours=chance.randrange(24)),
                "hotel": chance.choice(["a", "b c", None]),
                "amount": chance.choice([1, 2, 3, None]),
            }
            for _ in range(count)
        ]
        shop.write("bookings", pa.Table.from_pylist(rows, schema), "append", partition_by=partitions)

    def some():
        return f"id = {chance.randrange(12)}"

    changes = [
        lambda: add(2),
        lambda: shop.bookings.delete(some()),
        lambda: shop.bookings.update({"amount": "amount + 1"}, predicate=some()),
        lambda: shop.bookings.update({"at": "at + INTERVAL '20 days'"}, predicate=some()),
        lambda: shop.bookings.optimize.compact(),
        lambda: (
            shop.bookings.restore(chance.randrange(max(shop.bookings.version(), 1)))
            if shop.bookings.version()
            else None
        ),
    ]
    add(25)
    notes = []
    for _ in range(4):
        notes.append(shop.note(query, by))
        embedded.load({"type": "sql", "query": query}, mode="overwrite", target_table="whole")
        assert embedded.rows() == embedded.rows(table="main.s.whole"), notes
        for change in chance.sample(changes, 2):
            change()
    assert not any(note.startswith("all") for note in notes[1:])
    assert any(note[0].isdigit() for note in notes)
