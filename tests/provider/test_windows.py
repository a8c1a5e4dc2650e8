"""Which windows a DAG run asks for, and the DAG that asks."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import contractforge_provider as provider
from contractforge.context import RunContext
from contractforge.contracts.loading import Loader

DAILY = "mode: replace\nexecution: {window: {column: day, every: 1 day, start: 2026-03-01}}"
MONDAY = datetime(2026, 3, 30, 5, tzinfo=UTC)
"""06:00 in Lisbon, where the clocks went forward the day before."""


def options(run_type="scheduled", schedule="0 6 * * *", cleared=0, params=None, **context):
    import pendulum
    from airflow.sdk import DAG

    from contractforge_provider.operators.windows import with_windows

    dag = DAG("d", schedule=schedule, start_date=pendulum.datetime(2020, 1, 1, tz="Europe/Lisbon"))
    dag_run = SimpleNamespace(run_type=run_type, clear_number=cleared, run_after=MONDAY + timedelta(hours=3))
    return with_windows(RunContext(), {"dag": dag, "dag_run": dag_run, "params": params or {}, **context})


def test_a_runs_time_is_its_logical_date_or_the_end_of_its_interval_or_else_when_it_was_triggered():
    assert options(logical_date=MONDAY, data_interval_start=MONDAY, data_interval_end=MONDAY).run_time == MONDAY
    sunday = MONDAY - timedelta(days=1)
    assert options(logical_date=sunday, data_interval_start=sunday, data_interval_end=MONDAY).run_time == MONDAY
    assert options("asset_triggered", None).run_time == MONDAY + timedelta(hours=3)


@pytest.mark.parametrize(
    ("run_type", "cleared", "again", "alone", "since_the_run_before"),
    [
        ("scheduled", 0, False, False, False),
        ("scheduled", 1, True, False, True),
        ("manual", 1, True, False, False),
        ("backfill", 0, True, True, True),
        ("backfill", 2, True, True, True),
    ],
)
def test_only_a_cleared_run_and_a_backfill_load_again(run_type, cleared, again, alone, since_the_run_before):
    run = options(run_type, cleared=cleared, logical_date=MONDAY)
    assert (run.reloads_last_window, run.reloads_only) == (again, alone)
    assert run.reload_since == (MONDAY - timedelta(days=1) if since_the_run_before else None)


def test_the_run_before_is_found_on_the_schedules_own_clock_and_in_any_timetable():
    from airflow.sdk import Asset, AssetOrTimeSchedule, CronTriggerTimetable, MultipleCronTriggerTimetable

    sunday = MONDAY - timedelta(days=1)
    assert options("backfill", logical_date=sunday).reload_since == sunday - timedelta(hours=23)
    assert options("backfill", timedelta(hours=4), logical_date=MONDAY).reload_since == MONDAY - timedelta(hours=4)
    twice = MultipleCronTriggerTimetable("0 5 * * *", "0 3 * * *", timezone="UTC")
    assert options("backfill", twice, logical_date=MONDAY).reload_since == MONDAY - timedelta(hours=2)
    either = AssetOrTimeSchedule(timetable=CronTriggerTimetable("@hourly", timezone="UTC"), assets=[Asset("a")])
    assert options("backfill", either, logical_date=MONDAY).reload_since == MONDAY - timedelta(hours=1)


def test_the_forms_range_is_passed_as_typed_and_an_empty_field_is_none():
    run = options("manual", params={"from": " 2026-03 ", "to": ""})
    assert (run.window_from, run.window_to) == ("2026-03", None)


def test_only_a_dag_with_windows_has_the_range_on_its_form_and_takes_turns(project):
    from airflow.sdk import DAG
    from airflow.sdk.exceptions import ParamValidationError

    project.bundle("plain")
    [before, *_] = provider.build_dags(project.root)
    assert "from" not in before.params
    assert before.get_task("plain.ingest").max_active_tis_per_dag is None

    project.bundle("daily", extra=DAILY)
    [whole, *_] = provider.build_dags(project.root, task_args={"annotate": {"max_active_tis_per_dag": 3}})
    assert list(whole.params) == ["bundles", "from", "to", "full_refresh", "discard_history"]
    assert [whole.get_task(f"plain.{step}").max_active_tis_per_dag for step in ("ingest", "annotate")] == [1, 3]
    for typed in (None, "", "2026-03", "2026-03-01", "2026-03-01 06:00+01:00"):
        whole.params["from"] = typed
    with pytest.raises(ParamValidationError):
        whole.params["to"] = "1 March"

    split = {dag.dag_id: "to" in dag.params for dag in provider.build_dags(project.root, split="bundle")}
    assert (split["contractforge_shop_daily"], split["contractforge_shop_plain"]) == (True, False)
    with DAG("own", params={"from": "2026-03-05"}) as own:
        provider.ContractTaskGroup(project.root / "daily")
    assert dict(own.params) == {"from": "2026-03-05", "to": None}


def test_a_range_spares_the_contracts_that_cant_take_it_unless_they_are_named_or_alone(project):
    from contractforge_provider.operators.window_range import is_meant_for_others

    project.bundle("daily", extra=DAILY)
    project.bundle("later", extra=DAILY.replace("2026-03-01", "2026-06-01"))
    project.bundle("log", extra=DAILY.replace("replace", "append"))
    bundles = {entry.stem: entry.require() for entry in Loader(project.root, None).chosen()}

    def spared(first, last, *chosen):
        run = RunContext(window_from=first, window_to=last)
        return {stem for stem, bundle in bundles.items() if is_meant_for_others(bundle, run, chosen, None)}

    assert spared("2026-03", "2026-04") == {"later", "log"}
    assert spared("2026-03", "2026-04", "daily", "main.s.log") == {"later"}
    assert spared("2025-03", "2025-04") == spared(None, None) == set()
