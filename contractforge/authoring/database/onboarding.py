"""`init --connection`: describe each new table, plan its bundle, and write the files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from contractforge.authoring.database import texts
from contractforge.authoring.database.naming import table_names
from contractforge.authoring.database.planning import Plan, plan_table
from contractforge.authoring.database.probing import probe
from contractforge.authoring.database.references import PlannedReference, plan_references
from contractforge.authoring.database.selection import Selection
from contractforge.authoring.database.survey import TABLE_ERRORS, Survey
from contractforge.authoring.database.tables import SourceName, listed, printable
from contractforge.authoring.editor_schema import schema_line
from contractforge.contracts.loading import bundle_from_values
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import ANY_TEMPLATE
from contractforge.contracts.project import stem_of
from contractforge.errors import ContractError, UsageError
from contractforge.unique_names import claim_name


@dataclass(frozen=True)
class Written:
    plan: Plan
    files: list[Path]


@dataclass
class Onboarded:
    written: list[Written] = field(default_factory=list)
    kept: dict[SourceName, Path] = field(default_factory=dict)
    """The tables that have a bundle already, each with its file."""
    skipped: dict[SourceName, str] = field(default_factory=dict)
    """The tables that can't be loaded, each with the cause."""
    warnings: list[str] = field(default_factory=list)
    is_failure: bool = False
    """True if a table that was named exactly was skipped, or if every selected table was."""


def onboard(survey: Survey, selection: Selection, schema: tuple[str, str], folder: Path) -> Onboarded:
    """Write a bundle for each selected table that has none. No file is written until all tables are planned."""
    listing = survey.listing
    selection.require_matches(listing)
    chosen = selection.chosen(listing)
    loaded = {each.table: each.file for each in survey.existing if each.table}
    result = Onboarded(kept={name: loaded[name] for name in chosen if name in loaded})
    result.warnings += [*survey.connection.warnings, *selection.unmatched_exclusions(listing)]
    if views := selection.skipped_views(listing):
        unloaded = [str(name) for name in views if name not in loaded]
        result.warnings += [f"Views get a bundle only by name or with --views: {', '.join(unloaded)}."] * bool(unloaded)
    if not chosen:
        raise UsageError(printable(" ".join(["No table is chosen.", *result.warnings])))

    plans = []
    for name, (stem, target) in _stems_and_targets(
        [name for name in chosen if name not in loaded], survey, schema, folder
    ).items():
        try:
            plans.append(_plan(survey, name, stem, target))
        except TABLE_ERRORS as error:
            result.skipped[name] = survey.recover_from(error)
    references = plan_references(plans, survey.existing)
    files = {plan.stem: _files(plan, references[plan.table.name], survey, folder) for plan in plans}
    _write({path: text for of_bundle in files.values() for path, text in of_bundle.items()})

    result.written = [Written(plan, list(files[plan.stem])) for plan in plans]
    result.warnings += [note for plan in plans for note in _notes(plan, references[plan.table.name])]
    result.warnings += _newly_possible_rules(plans, survey)
    result.warnings += [f"{name} gets no bundle: {cause}" for name, cause in result.skipped.items()]
    result.warnings = list(map(printable, result.warnings))
    is_asked_for = any(selection.names_exactly(name, listing) for name in result.skipped)
    result.is_failure = is_asked_for or len(result.skipped) == len(chosen)
    return result


def _stems_and_targets(
    tables: Sequence[SourceName], survey: Survey, schema: tuple[str, str], folder: Path
) -> dict[SourceName, tuple[str, TableName]]:
    """For each table, a stem and a target that no other bundle has."""
    environment = survey.connection.project.environment
    real = (environment.real_catalog(schema[0]) if environment else schema[0], schema[1])
    taken = [
        entry.target.table if entry.target else entry.likely_table()
        for entry in survey.entries
        if entry.target is None or entry.target.parts[:2] in (real, schema)
    ]
    names = table_names(tables, survey.listing.default_schema, taken)
    stems = {entry.stem.lower() for entry in survey.entries}
    stems |= {stem_of(path).lower() for path in folder.glob("*.*.*")}
    free = {name for name in names.values() if name not in stems}
    stems |= free
    return {
        table: (name if name in free else claim_name(f"{schema[1]}_{name}", stems), TableName(*schema, name))
        for table, name in sorted(names.items())
    }


def _plan(survey: Survey, name: SourceName, stem: str, target: TableName) -> Plan:
    table = survey.catalog.describe(name)
    probed = probe(survey.catalog, table)
    # The source's keys are searched for placeholders, and read.schema names every column.
    in_source = [*name.parts, *(column.name for column in table.columns if probed.misfits)]
    needs_query = table.has_unusable_names or any(map(ANY_TEMPLATE.search, in_source))
    query = survey.catalog.renaming_query(table) if needs_query else None
    if query and ANY_TEMPLATE.search(query):
        raise UsageError("a name with {{ }} would be taken for a placeholder; load a view that has plainer names")
    plan = plan_table(table, probed, stem, target, query)
    _require_valid(plan, survey)
    return plan


def _require_valid(plan: Plan, survey: Survey) -> None:
    text = "\n".join(texts.ingestion_lines(plan, (), survey.connection.reference))
    try:
        bundle_from_values(
            plan.stem, yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), survey.connection.project
        )
    except ContractError as error:
        raise UsageError(f"its contract would be invalid: {'; '.join(map(str, error.problems))}") from None


def _files(plan: Plan, references: Sequence[PlannedReference], survey: Survey, folder: Path) -> dict[Path, str]:
    parts = {
        "ingestion": texts.ingestion_lines(plan, references, survey.connection.reference),
        "annotations": texts.annotations_lines(plan),
    }
    return {
        folder / f"{plan.stem}.{part}.yaml": "\n".join([*schema_line(folder, part), *lines, ""])
        for part, lines in parts.items()
    }


def _write(files: Mapping[Path, str]) -> None:
    """Write all of the files or none, and never overwrite a file."""
    created = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                created.append(path)
                file.write(text)
    except BaseException as error:
        for each in created:
            each.unlink()
        if isinstance(error, OSError):
            raise UsageError(
                f"{error.filename or path} can't be written: {error.strerror}; nothing was written"
            ) from None
        raise


def _newly_possible_rules(plans: Sequence[Plan], survey: Survey) -> Iterator[str]:
    """Warn of existing bundles whose foreign keys could now have a rule. `init` never edits a bundle."""
    targets = {str(plan.table.name): str(plan.target) for plan in plans}
    for each in survey.existing:
        referenced = {rule.table for rule in each.bundle.ingestion.quality_rules.references}
        for key in each.record.references if each.record else ():
            if key.table in targets and targets[key.table] not in referenced:
                file = survey.connection.project.shown(each.file)
                yield f"{file}: the foreign key {listed(key.columns)} can now have a rule, on {targets[key.table]}."


def _notes(plan: Plan, references: Sequence[PlannedReference]) -> Iterator[str]:
    notes = [*plan.table.cautions, *(texts.misfit_note(column) for column in plan.columns if column.misfit)]
    notes += [
        f"No rule for the foreign key {each.foreign_key}: {each.left_out_because}."
        for each in references
        if each.left_out_because
    ]
    return (f"{plan.table.name}: {note}" for note in notes)
