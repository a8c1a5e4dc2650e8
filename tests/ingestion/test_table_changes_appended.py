"""`read.changes` in append mode: each row that the source gains is loaded once."""

import random
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.followed_table import SOURCE, Followed
from tests.projects import outcomes
from tests.steps_on import back_to

UPPER = {"transform": {"standardize": {"v": {"upper": True}}}}


@pytest.fixture
def source(embedded):
    return Followed(embedded).add((1, "a"), (2, "a"))


def with_column(rows, **values):
    return pa.table({"id": [row[0] for row in rows], "v": [row[1] for row in rows], "seq": [0] * len(rows), **values})


def test_an_edit_reaches_new_rows_and_later_forbids_matching_by_values(embedded, source):
    embedded.load(SOURCE)
    source.add((3, "a"))
    assert outcomes(embedded.load(SOURCE, **UPPER)) == {"inserted": 1}
    source.remake()
    embedded.refuses(SOURCE, "dropped and made again.*transforms have changed.*full refresh", **UPPER)
    embedded.load(SOURCE, **UPPER, full_refresh=True)
    source.remake()
    assert outcomes(embedded.load(SOURCE, **UPPER)) == {"already_loaded": 3}


def test_a_window_function_forbids_matching_by_values(embedded, source):
    contract = {"transform": {"derive": {"n": "count(*) OVER ()"}}}
    embedded.load(SOURCE, **contract)
    source.add((3, "a")).remake()
    embedded.refuses(SOURCE, "transform.derive.n has a window function.*full refresh", **contract)


def test_values_of_the_run_and_quarantined_rows_double_nothing(embedded, source):
    derive = {"loaded": "current_timestamp()"}
    contract = {"transform": {"derive": derive}, "quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine"}
    source.add((3, None))
    embedded.load(SOURCE, **contract)
    source.add((3, None))
    assert outcomes(embedded.load(SOURCE, **contract)) == {"quarantined": 1}
    source.add((4, "a")).remake()
    assert outcomes(embedded.load(SOURCE, **contract)) == {"already_loaded": 4, "inserted": 1}
    assert len(embedded.evidence("quarantine")) == 2


def test_a_new_column_makes_no_old_row_new(embedded, source):
    embedded.load(SOURCE)
    write_deltalake(source.path, with_column([(3, "a")], w=["x"]), mode="append", schema_mode="merge")
    assert outcomes(embedded.load(SOURCE)) == {"inserted": 1}
    filled = with_column([(1, "a"), (2, "a"), (3, "a"), (4, "a")], w=[None, None, "x", "x"], z=[1, 2, 3, 4])
    write_deltalake(source.path, filled, mode="overwrite", schema_mode="overwrite")
    assert outcomes(embedded.load(SOURCE)) == {"inserted": 1, "already_loaded": 3}
    source.remake()
    assert outcomes(embedded.load(SOURCE)) == {"already_loaded": 4}
    source.remake(with_column([(1, "a"), (1, "a")], w=["x", "y"], z=[1, 1]))
    embedded.refuses(SOURCE, "some rows differ only in columns that its earlier rows lack")
    source.remake(with_column([(1, "a")], w=["x"], renamed=[1]))
    embedded.refuses(SOURCE, "both lost and gained columns")


def test_loads_without_the_key_are_not_repeated(embedded, source):
    for key in (3, 4):
        embedded.load("s.src", watermark_columns="id")
        result = embedded.load(SOURCE)
        assert (outcomes(result), result.changes_note[:8]) == ({"already_loaded": key - 1}, "all rows")
        assert embedded.load(SOURCE).changes_note == "no row has changed"
        source.add((key, "a"))
    assert outcomes(embedded.load(SOURCE)) == {"inserted": 1}


@pytest.mark.parametrize("whole", ["s.src", {"type": "sql", "query": "SELECT * FROM s.src"}], ids=["table", "query"])
def test_removing_the_key_stops_the_load_until_a_full_refresh(embedded, source, whole):
    embedded.load(SOURCE)
    source.add((3, "a"))
    for _ in range(2):
        embedded.refuses(whole, "would append them again.*Put read.changes back.*watermark_columns.*full refresh")
    assert outcomes(embedded.load(SOURCE)) == {"inserted": 1}
    embedded.load(whole, full_refresh=True)
    assert embedded.rows("id") == [(1,), (2,), (3,)]
    assert outcomes(embedded.load(whole)) == {"inserted": 3}


def test_removing_the_key_from_a_source_by_path_stops_the_load(embedded, source):
    whole = {"type": "delta", "path": str(source.path)}
    embedded.load(whole | {"read": {"changes": True}})
    embedded.refuses(whole, "would append them again")


def test_a_watermark_or_another_source_may_replace_the_key(embedded, source):
    embedded.load(SOURCE)
    source.add((3, "a"))
    assert outcomes(embedded.load("s.src", watermark_columns="id", grain="id")) == {"inserted": 1, "already_loaded": 2}
    embedded.load(SOURCE)
    assert outcomes(embedded.load([{"id": 4, "v": "a", "seq": 0}])) == {"inserted": 1}


def test_a_restored_target_gains_the_rows_again(embedded, source):
    first = embedded.load(SOURCE)
    source.add((3, "a"))
    embedded.load(SOURCE)
    back_to(embedded, first)
    assert outcomes(embedded.load(SOURCE)) == {"inserted": 1}
    assert embedded.rows("id") == [(1,), (2,), (3,)]


def test_lost_control_tables_stop_the_load(embedded, source):
    embedded.load(SOURCE)
    shutil.rmtree(embedded.warehouse / "main/ops")
    embedded.refuses(SOURCE, "could double or miss rows")


@pytest.mark.slow
def test_whatever_happens_to_its_files_a_growing_source_is_copied_exactly(embedded, source):
    chance, notes = random.Random(1), set()
    changes = [lambda: source.add(*[(chance.randrange(3), "a")] * chance.randrange(3))] * 5
    changes += [lambda: source.add(*source.rows(), mode="overwrite"), lambda: source.delta.optimize.compact()]
    changes += [source.vacuum, source.remake]
    for _ in range(15):
        for change in chance.choices(changes, k=2):
            change()
        notes.add(embedded.load(SOURCE).changes_note[:3])
        assert embedded.rows("id", "v", "seq") == source.rows()
    assert notes == {"all", "the", "no "}
