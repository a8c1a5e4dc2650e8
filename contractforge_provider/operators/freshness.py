from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from contractforge.context import RunContext
from contractforge.errors import ContractError, StaleTableError
from contractforge.ledger.rows import now
from contractforge.results import RESULT_VERSION, StepResult
from contractforge_provider import addresses
from contractforge_provider.alerts import Alert, Notifier, absolute, notify
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID
from contractforge_provider.links import EvidenceLink
from contractforge_provider.operators.base import open_project, task_of
from contractforge_provider.operators.calendar import check_calendar
from contractforge_provider.operators.error_handling import bugs_are_final, reported
from contractforge_provider.operators.reporting import publish, publish_failure, push
from contractforge_provider.reports import LOADED, Contacts, Loads

if TYPE_CHECKING:
    from contractforge.steps.freshness import Freshness


@dataclass(kw_only=True)
class _AllFresh(StepResult):
    count: int

    def summary(self) -> str:
        return f"every table with an SLA is within it ({self.count:,} checked)"


class FreshnessOperator(BaseOperator):
    """Fails while a table has gone without a load for longer than its `freshness_sla_minutes`.

    :param bundle: a bundle, or a folder of them.
    :param stems: of a folder's bundles, only these.
    :param notifier: called once for each lapse, and not again until the table has had a load.
    :param env: a key of the project's environments, or the path of an environment file.
    :param conn_id: the `contractforge` connection that chooses the engine and the warehouse.
    """

    template_fields: Sequence[str] = ("bundle", "env")
    operator_extra_links = (EvidenceLink(),)

    def __init__(
        self,
        *,
        bundle: str | Path,
        stems: Sequence[str] | None = None,
        notifier: Notifier | None = None,
        env: str | None = None,
        conn_id: str = DEFAULT_CONN_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bundle, self.stems, self.notifier, self.env, self.conn_id = str(bundle), stems, notifier, env, conn_id

    @bugs_are_final()
    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.steps.freshness import check_freshness, record_lapse

        with reported(context, "freshness"):
            loader, workspace = open_project(context, self.bundle, self.env, self.conn_id)
            entries = [entry for entry in loader.chosen() if self.stems is None or entry.stem in self.stems]
            found = list(check_freshness((entry.bundle for entry in entries if entry.bundle), workspace))
            moments = {each.bundle.stem: each.loaded_at for each in found if each.loaded_at}
            loads = Loads(at=moments, tables={e.bundle.stem: str(e.bundle.target) for e in found}, checked_at=now())
            for bundle in (each.bundle for each in found):
                if windowing := bundle.ingestion.execution.windowing:
                    loads.calendars[bundle.stem] = check_calendar(bundle, windowing, workspace, context)
            push(context, LOADED, loads)
            lapses = [each for each in found if each.is_stale]
            for lapse in lapses:
                stem, table, contacts = lapse.bundle.stem, str(lapse.bundle.target), Contacts.of(lapse.bundle)
                publish_failure(context, "freshness", stem, table, StaleTableError(str(lapse)), contacts)
                if not lapse.is_reported and self._notify(context, lapse):
                    record_lapse(lapse, workspace, RunContext(task=task_of(context)))
        unchecked = [entry.stem for entry in entries if entry.bundle is None]
        for entry in (entry for entry in entries if entry.bundle is None):
            error, table = ContractError(entry.problems), str(entry.target or "")
            publish_failure(context, "freshness", entry.stem, table, error, Contacts.of(entry.facts))
        result = {
            "result_version": RESULT_VERSION,
            "fresh": len(found) - len(lapses),
            "stale": [str(lapse.bundle.target) for lapse in lapses],
            "unchecked": unchecked,
        }
        self.log.info("%d of %d tables are within their SLA", result["fresh"], len(found))
        if faults := [*map(str, lapses), *(f"{stem} is invalid, so it can't be checked" for stem in unchecked)]:
            context["ti"].xcom_push("return_value", result)
            raise AirflowFailException("\n".join(faults))
        publish(
            context,
            _AllFresh(
                step="freshness",
                status="SUCCESS",
                count=len(found),
                bundle=self.task_id,
                target_table="",
                run_id="",
                contract_digest=None,
            ),
            Contacts(),
        )
        return result

    def _notify(self, context: Context, lapse: Freshness) -> bool:
        """False if the notifier failed. The lapse then stays unrecorded, so that the next check alerts again."""
        bundle = lapse.bundle
        alert = Alert(
            **vars(Contacts.of(bundle)),
            kind="freshness",
            table=str(bundle.target),
            bundle=bundle.stem,
            title=f"{bundle.target}: past its freshness SLA",
            message=str(lapse),
            url=absolute(addresses.in_ui("plugin", addresses.PAGES)),
        )
        try:
            if self.notifier:
                notify(self.notifier, context, alert)
        except Exception:
            self.log.exception("The notifier failed for %s", bundle.target)
            return False
        return True
