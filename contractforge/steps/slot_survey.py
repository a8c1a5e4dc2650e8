"""The replication slots on a project's PostgreSQL servers, and which bundle each belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.sources import Source
from contractforge.errors import ContractForgeError
from contractforge.sources.databases.kinds import DatabaseSource
from contractforge.sources.databases.native_sql import is_postgres
from contractforge.sources.postgres_log.connecting import connect
from contractforge.sources.postgres_log.kinds import PostgresLog
from contractforge.sources.postgres_log.names import PREFIX, default_name, names_in_use
from contractforge.sources.postgres_log.slots import SlotState, all_slots, server_id
from contractforge.sources.reading import filled_source
from contractforge.steps.recording import reportable, require_runnable
from contractforge.steps.slot_records import KIND, SlotRecord, current_position, slot_records
from contractforge.workspace import Workspace


class Use(StrEnum):
    CURRENT = "current"
    """A bundle's next load reads it."""
    ORPHAN = "orphan"
    """This project has loaded through it, and no bundle names it any more."""
    UNKNOWN = "unknown"
    """Another project, environment or warehouse may be using it."""


@dataclass(frozen=True)
class Database:
    source: Source
    """Its placeholders are resolved, so it holds secrets."""
    server: str
    slots: Mapping[str, SlotState]
    """All of the server's slots, by name."""


@dataclass(frozen=True)
class Listed:
    name: str
    database: Database
    use: Use
    bundle: Bundle | None = None
    record: SlotRecord | None = None
    publication: str | None = None
    resumes: bool = False
    """The bundle's next load needs the changes that wait in the slot."""

    @property
    def slot(self) -> SlotState | None:
        return self.database.slots.get(self.name)

    @property
    def stem(self) -> str | None:
        return self.bundle.stem if self.bundle else self.record.bundle if self.record else None


@dataclass
class Survey:
    timeout_seconds: float
    databases: dict[tuple[str, str], Database] = field(default_factory=dict)
    """By server id and database name, so that two addresses of one database give one entry."""
    slots: list[Listed] = field(default_factory=list)
    unchecked: dict[str, ContractForgeError] = field(default_factory=dict)
    """Stem to the error that kept the bundle's slot from being looked up."""
    warnings: list[str] = field(default_factory=list)


class Surveyor:
    def __init__(self, workspace: Workspace, context: RunContext, timeout_seconds: float) -> None:
        self._workspace, self._context, self._survey = workspace, context, Survey(timeout_seconds)
        self._answers: dict[str, Database | ContractForgeError] = {}

    def survey(self, loader: Loader, connection: Source | None = None) -> Survey:
        """`connection` is a source with resolved placeholders, for an extra database that no bundle has to name."""
        project, survey = loader.project, self._survey
        entries = [loader.entry(files) for files in project.bundle_files]
        bundles = [entry.bundle for entry in entries if entry.bundle]
        for bundle in bundles:
            require_runnable(bundle, self._context)
        homes = [project.effective_environment.evidence_home]
        homes += [entry.facts.evidence_home for entry in entries if entry.facts]
        records = slot_records(project.name, homes, self._workspace)
        for entry in entries:
            if _may_have_a_slot(entry, records):
                self._add_current(entry, records)
        if connection:
            self._database_of(connection)
        if records.keys() - {each.name for each in survey.slots}:
            self._search_plain_sources(bundles)
        for database in survey.databases.values():
            survey.slots += list(self._unclaimed_slots(database, records))
        return survey

    def _filled(self, bundle: Bundle) -> Source:
        return filled_source(bundle, self._context.with_defaults(bundle.environment.default_parameters))

    def _add_current(self, entry: Entry, records: Mapping[str, SlotRecord]) -> None:
        try:
            bundle = entry.require()
            source = self._filled(bundle)
            assert isinstance(source, PostgresLog)
            position, default = current_position(bundle, self._workspace), default_name(bundle, self._workspace.store)
            name, publication = names_in_use(source.slot, source.publication, position, default)
            database = self._database_of(source)
        except ContractForgeError as error:
            self._survey.unchecked[entry.stem] = reportable(error, self._context)
        else:
            resumes = position is not None and position.get("slot") == name
            self._survey.slots.append(
                Listed(name, database, Use.CURRENT, bundle, records.get(name), publication, resumes)
            )

    def _search_plain_sources(self, bundles: Sequence[Bundle]) -> None:
        """Also search the databases of plain `postgres` sources. An old slot may be reachable only through them."""
        for bundle in bundles:
            if isinstance(source := bundle.ingestion.source, DatabaseSource) and is_postgres(source):
                try:
                    self._database_of(self._filled(bundle))
                except ContractForgeError as error:
                    self._survey.warnings.append(f"a database was not searched: {reportable(error, self._context)}")

    def _database_of(self, source: Source) -> Database:
        """The source's database and its slots. Each address and login is tried once."""
        plain = source.as_postgres if isinstance(source, PostgresLog) else source
        key = repr((plain.address, plain.auth, plain.options))
        if key not in self._answers:
            try:
                self._answers[key] = self._read(plain)
            except ContractForgeError as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], ContractForgeError):
            raise answer
        return answer

    def _read(self, source: Source) -> Database:
        with connect(source, timeout_seconds=self._survey.timeout_seconds) as session:
            server = self._context.secrets.redact(session.server)
            database = Database(source, server, {slot.name: slot for slot in all_slots(session)})
            identity = server_id(session), session.value("SELECT current_database()")
            return self._survey.databases.setdefault(identity, database)

    def _unclaimed_slots(self, database: Database, records: Mapping[str, SlotRecord]) -> Iterator[Listed]:
        current = {each.name for each in self._survey.slots if each.database is database}
        for name, slot in database.slots.items():
            if name in current or not slot.is_of_this_database or slot.is_temporary:
                continue
            if record := records.get(name):
                use = Use.UNKNOWN if self._survey.unchecked else Use.ORPHAN
                yield Listed(name, database, use, record=record, publication=record.publication)
            elif name.startswith(PREFIX):
                yield Listed(name, database, Use.UNKNOWN, publication=name)


def _may_have_a_slot(entry: Entry, records: Mapping[str, SlotRecord]) -> bool:
    if entry.facts and "source" not in entry.unreadable:
        return entry.facts.ingestion.source.kind == KIND
    return any(record.bundle == entry.stem for record in records.values())
