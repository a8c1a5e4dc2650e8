"""An append whose contract stops keeping a watermark, windows or a list of files."""

import pytest

from tests.steps_on import back_to

FILES = {"type": "jsonl", "path": "in"}
WINDOW = {"column": "day", "every": "1 day", "start": "2026-01-01", "end": "2026-01-02"}


@pytest.mark.parametrize(
    ("source", "contract", "removed"),
    [
        (FILES, {"watermark_columns": "id"}, "a watermark"),
        (FILES, {"execution": {"window": WINDOW}}, "windows"),
        ({"type": "incremental_files", "path": "in", "format": "jsonl"}, {}, "a list of files"),
    ],
)
def test_the_first_load_without_it_warns_and_names_the_run_to_restore(embedded, source, contract, removed):
    embedded.file("in/a.jsonl", '{"id": 1, "day": "2026-01-01"}')
    first = embedded.load(source, **contract)
    [warning] = embedded.load(FILES).warnings
    assert f"skipped the loaded rows by {removed}," in warning
    assert warning.endswith(f"restore to run {first.run_id}")
    assert embedded.load(FILES).warnings == []
    back_to(embedded, first)
    assert embedded.rows("id") == [(1,)]
