"""Dropping a replication slot, after the user has confirmed the consequence for its table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from contractforge.context import RunContext
from contractforge.contracts.project import Project
from contractforge.errors import ContractForgeError, SourceRefusedError, UsageError, suggestion
from contractforge.sources.postgres_log import slots
from contractforge.sources.postgres_log.connecting import Session, connect
from contractforge.sources.postgres_log.names import is_default_name
from contractforge.sources.postgres_log.publication import drop_publication, has_publication
from contractforge.step_result import Status, StepResult
from contractforge.steps.recording import recorded
from contractforge.steps.slot_survey import Listed, Survey, Use
from contractforge.workspace import Workspace


@dataclass(kw_only=True)
class DropSlotResult(StepResult):
    step: str = "drop_slot"
    slot: str
    server: str
    use: str
    held_log_bytes: int | None = None
    consequence: str
    """What the drop means for the next load."""
    publication: str | None = None
    publication_kept_because: str | None = None
    requested_by: str | None = None

    def summary(self) -> str:
        if self.status == Status.SKIPPED:
            return "nothing was changed"
        has_gone = self.publication and not self.publication_kept_because
        return f"dropped the slot {self.slot}" + (f" and the publication {self.publication}" if has_gone else "")


Confirm = Callable[[DropSlotResult], str | None]
"""Takes the preview, and returns the name of the user who confirms it, or None to cancel."""


def slot_of_bundle(survey: Survey, stem: str) -> Listed:
    if error := survey.unchecked.get(stem):
        raise error
    own = [each for each in survey.slots if each.stem == stem]
    current = next((each for each in own if each.use is Use.CURRENT), None)
    if current and current.slot:
        return current
    earlier = " or ".join(f"--name {each.name}" for each in own if each is not current)
    cause = f"{current.database.server} has no slot {current.name}" if current else f"{stem} is no postgres_cdc bundle"
    raise UsageError(cause + (f"; for a slot that it used before, pass {earlier}" if earlier else ""))


def slot_named(survey: Survey, name: str) -> Listed:
    found = [each for each in survey.slots if each.name == name and each.slot]
    found = found or [Listed(name, each, Use.UNKNOWN) for each in survey.databases.values() if name in each.slots]
    found = [each for each in found if each.slot and each.slot.is_of_this_database] or found[:1]
    found = [each for each in found if each.use is not Use.CURRENT] or found
    if len({id(each.database) for each in found}) > 1:
        servers = " and ".join(each.database.server for each in found)
        raise UsageError(f"{servers} each have a slot {name}; name its bundle, or pass --connection")
    if found:
        return found[0]
    if survey.unchecked:
        raise next(iter(survey.unchecked.values()))
    hint = suggestion(name, [each.name for each in survey.slots if each.slot]) or " For another, pass --connection"
    raise UsageError(f"no database of this project has a slot {name}.{hint}")


def drop_slot(
    chosen: Listed, survey: Survey, project: Project, workspace: Workspace, context: RunContext, confirm: Confirm
) -> DropSlotResult:
    bundle, record = chosen.bundle, chosen.record
    result = DropSlotResult(
        status=Status.SUCCESS,
        bundle=chosen.stem,
        target_table=str(bundle.target) if bundle else record.target_table if record else "",
        run_id=context.run_id,
        contract_digest=bundle.digest if bundle else None,
        slot=chosen.name,
        server=chosen.database.server,
        use=chosen.use.value,
        held_log_bytes=chosen.slot.held_bytes if chosen.slot else None,
        consequence=_consequence(chosen, survey),
    )
    home = (bundle or record or project.effective_environment).evidence_home
    with recorded(result, workspace.ledger(home), workspace, context):
        with connect(chosen.database.source, timeout_seconds=survey.timeout_seconds) as session:
            _require_droppable(session, chosen.name)
            if chosen.publication and has_publication(session, chosen.publication):
                result.publication = chosen.publication
                result.publication_kept_because = _reason_to_keep(chosen.publication, chosen, survey)
        if (who := confirm(result)) is None:
            result.status = Status.SKIPPED
            return result
        result.requested_by = who
        with connect(chosen.database.source, timeout_seconds=survey.timeout_seconds) as session:
            _require_droppable(session, chosen.name)
            slots.drop_slot(session, chosen.name)
            _drop_publication(session, result, context)
    return result


def _require_droppable(session: Session, name: str) -> None:
    if (slot := slots.find_slot(session, name)) is None:
        raise SourceRefusedError(f"{session.server} no longer has a slot {name}")
    if slot.misfit:
        raise SourceRefusedError(f"the slot {name} {slot.misfit}, so no load here has used it; it was not dropped")
    if slot.reader:
        raise SourceRefusedError(
            f"the slot {name} is in use by the server's process {slot.reader}, so it was not dropped; "
            "pause its DAG, and wait for the load to end"
        )


def _consequence(chosen: Listed, survey: Survey) -> str:
    readers = [each.bundle for each in survey.slots if _is_same(each, chosen) and each.bundle and each.resumes]
    if readers:
        return (
            f"The changes since the last load of {' and '.join(each.stem for each in readers)} are lost with it. "
            "The table stays as it is, and its next load stops until you "
            f"{readers[0].ingestion.source.how_to_start_over}."
        )
    if chosen.bundle:
        return (
            f"No load of {chosen.stem} in this warehouse depends on it, so the next one makes it again and takes a "
            "snapshot. If it is loaded into another warehouse, check --warehouse and --env first."
        )
    if chosen.use is Use.ORPHAN and (record := chosen.record):
        return (
            f"No bundle names it any more, so no load changes. {record.bundle} last loaded {record.target_table} "
            f"through it at {record.at:%Y-%m-%d %H:%M} UTC."
        )
    return (
        "Who reads it is not known: another project, environment, warehouse or tool may. "
        "That reader would lose its unread changes, and need a new snapshot."
    )


def _is_same(one: Listed, other: Listed) -> bool:
    return one.name == other.name and one.database is other.database


def _reason_to_keep(publication: str, chosen: Listed, survey: Survey) -> str | None:
    """The server doesn't record which slots are read through a publication."""
    if not is_default_name(publication):
        return "no load created it"
    if chosen.bundle and getattr(chosen.bundle.ingestion.source, "publication", None):
        return "the contract names it, so no load would create it again"
    neighbours = [each for each in survey.slots if each.database is chosen.database and not _is_same(each, chosen)]
    if user := next((each for each in neighbours if each.bundle and each.publication == publication), None):
        return f"{user.stem} uses it"
    if survey.unchecked:
        return f"{next(iter(survey.unchecked))} could not be checked, and may use it"
    if chosen.use is not Use.UNKNOWN:  # the publication's name is unique to this warehouse
        return None
    known = {chosen.name, *(each.name for each in neighbours if each.use is not Use.UNKNOWN)}
    stranger = next((name for name, slot in chosen.database.slots.items() if not (name in known or slot.misfit)), None)
    return stranger and f"the reader of the slot {stranger} may use it"


def _drop_publication(session: Session, result: DropSlotResult, context: RunContext) -> None:
    """A failure here is only a warning: the slot is already dropped, and the evidence must record that."""
    if result.publication and not result.publication_kept_because:
        try:
            drop_publication(session, result.publication)
        except ContractForgeError as error:
            result.publication_kept_because = context.secrets.redact(str(error))
            result.warnings.append(f"the publication {result.publication} stays, and holds no log: {error}")
