"""What `execution` refuses before any load."""

import re

import pytest

from contractforge.contracts.loading import bundle_from_values
from contractforge.contracts.project import Project
from contractforge.errors import ContractError
from tests.windows.feed import daily

JANUARY = {"start": "2025-01-01", "end": "2025-02-01"}
LISTED = {"every": None, "start": None, "end": None}
BY_WATERMARK = {"watermark_columns": "at", "mode": "upsert", "merge_keys": "id"}


def bundle(folder, contract):
    return bundle_from_values("t", {"source": "main.s.o", "target": {"table": "t"}, **contract}, Project(folder))


def catchup(**keys):
    return {"execution": {"catchup": {"every": "1 day", **keys}}}


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        (daily(every=None), "execution.window.every: this key is required, unless windows lists them"),
        (daily(every="5 minutes"), "execution.window.every: '5 minutes' is not a whole number"),
        (daily(end="2025-01-01"), "execution.window.end: is not after start"),
        (daily(timezone="Mars"), "'Mars' is not a time zone"),
        (daily(windows=[JANUARY]), "execution.window.every: give this or windows, not both"),
        (daily(**LISTED, windows=[JANUARY, JANUARY]), "overlaps the window 2025-01-01 to 2025-02-01"),
        (daily("append", lookback=1), "lookback: would load windows twice"),
        (daily("overwrite"), "overwrite would undo each window with the next"),
        (daily() | {"watermark_columns": "at"}, "watermark_columns: would keep a window from loading again"),
        (daily() | {"source": {"type": "incremental_files", "path": "in", "format": "csv"}}, "reads a file once"),
        (catchup(), "execution.catchup.start: this key is required, unless there are watermark_columns"),
        (catchup(column="day") | BY_WATERMARK, "must be the first of watermark_columns, at"),
        (catchup(stop_on_failure=False) | BY_WATERMARK, "would move the watermark past the one that failed"),
        (catchup() | BY_WATERMARK | {"detect_deletes": True}, "detect_deletes: needs all of the source's keys"),
        (catchup() | {"mode": "replace", "watermark_columns": "at"}, "replacing their window would lose"),
        (catchup(enabled=False) | {"mode": "replace"}, "replace needs replace_by"),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(tmp_path, contract, message):
    with pytest.raises(ContractError, match=re.escape(message)):
        bundle(tmp_path, contract)


def test_intent_is_recorded_and_the_projects_time_zone_counts_only_with_windows(tmp_path):
    intent = {"freshness": "batch", "latency_target": "5 minutes", "preferred": "scheduled", "fallback": "batch"}
    before = [bundle(tmp_path, contract).digest for contract in ({}, daily())]
    (tmp_path / "project.yaml").write_text("schedule: {timezone: Asia/Tokyo}")
    assert bundle(tmp_path, {"execution": intent}).resolved["execution"] == intent
    assert bundle(tmp_path, {}).digest == before[0]
    assert bundle(tmp_path, daily()).digest != before[1]
    assert bundle(tmp_path, daily()).ingestion.execution.window.timezone == "Asia/Tokyo"
    assert bundle(tmp_path, daily(timezone="UTC")).ingestion.execution.window.timezone == "UTC"
