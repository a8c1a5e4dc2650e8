"""Which windows a DAG run loads."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Context

from contractforge.context import RunContext

FROM_PARAM, TO_PARAM = "from", "to"
MOMENT_PATTERN = r"^\s*(\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?)?\s*$"
"""Lets a form refuse most typos before a run starts. The step validates the value fully."""


def with_windows(run: RunContext, context: Context) -> RunContext:
    """Set the run's window options.

    A retry has the same options and run key, so it resumes where the last try stopped.
    """
    dag_run = context["dag_run"]
    start, end = context.get("data_interval_start"), context.get("data_interval_end")
    moment = context.get("logical_date") or dag_run.run_after
    since: datetime | None
    if start and end and start < end:  # such a timetable's logical date is the start of the period that has passed
        moment, since = end, start
    else:
        since = _tick_before(context["dag"].timetable, moment)
    is_backfill, was_cleared = dag_run.run_type == "backfill", bool(getattr(dag_run, "clear_number", 0))
    is_on_schedule = is_backfill or dag_run.run_type == "scheduled"
    return replace(
        run,
        run_time=_as_utc_datetime(moment),
        window_from=_form_value(context, FROM_PARAM),
        window_to=_form_value(context, TO_PARAM),
        reloads_last_window=is_backfill or was_cleared,
        reload_since=_as_utc_datetime(since) if since and is_on_schedule and (is_backfill or was_cleared) else None,
        reloads_only=is_backfill,
    )


def _form_value(context: Context, name: str) -> str | None:
    value = context["params"].get(name)
    return None if value is None else str(value).strip() or None


def _as_utc_datetime(moment: datetime) -> datetime:
    """The time as a standard UTC datetime. Airflow's times may be Pendulum's, whose arithmetic differs."""
    return datetime.fromisoformat(moment.isoformat()).astimezone(UTC)


def _tick_before(timetable: Any, moment: datetime) -> datetime | None:
    """The time of the previous scheduled run. A daily run covers all 24 windows of an hourly contract."""
    from croniter import croniter

    if expression := getattr(timetable, "expression", None):
        zone = ZoneInfo(timetable.timezone) if isinstance(timetable.timezone, str) else timetable.timezone
        return croniter(expression, _as_utc_datetime(moment).astimezone(zone)).get_prev(datetime)
    if delta := getattr(timetable, "delta", None):
        earlier: datetime = _as_utc_datetime(moment) - delta
        return earlier
    inner = getattr(timetable, "timetables", None) or filter(None, [getattr(timetable, "timetable", None)])
    return max(filter(None, (_tick_before(each, moment) for each in inner)), default=None)
