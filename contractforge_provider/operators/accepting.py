"""The rules that a DAG run accepts, and who accepted them."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

from airflow.sdk import Context

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.results import StepResult
from contractforge.steps.accepting import acceptable, narrowed_to, require_known, spellings, stem_named_in
from contractforge_provider.operators.window_range import range_to_repeat

log = logging.getLogger(__name__)
ACCEPT_PARAM = "accept"


def names_in_conf(context: Context) -> list[str]:
    """Only the run's own conf counts: a param's default would also hold for every scheduled run."""
    conf = getattr(context.get("dag_run"), "conf", None)
    given = conf.get(ACCEPT_PARAM) if isinstance(conf, dict) else None
    return [name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str) and name.strip()]


def with_accepted(run: RunContext, bundle: Bundle, context: Context) -> RunContext:
    if not (names := names_in_conf(context)):
        return run
    # A task knows only its own bundle, so any other name may be meant for another task.
    require_known([name for name in names if stem_named_in(name, [bundle.stem])], {bundle.stem: bundle}, ACCEPT_PARAM)
    if others := [name for name in names if name.strip().lower() not in spellings(bundle)]:
        log.info("The run accepts %s, and %s has no such rule", ", ".join(others), bundle.stem)
    return narrowed_to(bundle, replace(run, accept=names, accepted_by=_who_gave_the_conf(context["dag_run"])))


def conf_to_accept(bundle: Bundle | None, failed: StepResult, run: RunContext) -> dict[str, Any] | None:
    """The conf of a run that repeats this one and accepts the rules that stopped it. None if they can't be accepted."""
    if not (bundle and (rules := acceptable(bundle, failed))):
        return None
    names = [f"{bundle.stem}:{rule}" for rule in dict.fromkeys([*run.accept, *map(str.lower, rules)])]
    options: dict[str, Any] = {"full_refresh": run.full_refresh, "discard_history": run.discard_history}
    options |= range_to_repeat(bundle, failed, run)
    return {ACCEPT_PARAM: names} | {name: value for name, value in options.items() if value}


def _who_gave_the_conf(dag_run: Any) -> str | None:
    """The user who supplied the conf, or None if that is uncertain.

    A backfill that takes over an existing run replaces its conf, but keeps the user who first triggered it.
    """
    may_be_taken_over = dag_run.clear_number or not dag_run.run_id.startswith("backfill__")
    user: str | None = dag_run.triggering_user_name
    return None if dag_run.run_type == "backfill" and may_be_taken_over else user
