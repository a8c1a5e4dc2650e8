"""`init --check`: how the database has drifted from the project's bundles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from contractforge.authoring.database.drift import Change, Comparison, Difference
from contractforge.authoring.database.existing import Existing
from contractforge.authoring.database.selection import Selection
from contractforge.authoring.database.survey import TABLE_ERRORS, Survey
from contractforge.authoring.database.tables import SourceName, printable
from contractforge.contracts.documents import Locator
from contractforge.errors import Problem


@dataclass(frozen=True)
class Drift:
    change: Change
    table: SourceName
    problem: Problem


@dataclass
class Checked:
    bundles: int = 0
    drift: list[Drift] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check(survey: Survey, selection: Selection, *, every_bundle: bool) -> Checked:
    """With `every_bundle`, the schemas that the bundles read take the place of the selection's patterns."""
    listing, shown = survey.listing, survey.connection.project.shown
    targets: dict[str, set[str]] = defaultdict(set)
    for each in survey.existing:
        targets[str(each.table)].add(str(each.bundle.written_target))
    loaded = [each.table for each in survey.existing if each.table]
    if every_bundle and loaded:
        selection = selection.of_schemas({listing.schema_of(name) for name in loaded})
    selection.require_matches(listing, loaded)
    result = Checked(warnings=[*survey.connection.warnings, *selection.unmatched_exclusions(listing)])
    for each in survey.existing:
        if each.table is None:
            result.unchecked.append(f"{shown(each.file)}, whose source is not one table")
        elif selection.covers(each.table, listing):
            result.bundles += 1
            result.drift += _bundle_drift(survey, each, each.table, targets)
            if each.record is None:
                result.unchecked.append(f"the foreign keys of {shown(each.file)}, which init didn't write")
    for name in (name for name in selection.chosen(listing) if str(name) not in targets):
        try:
            survey.catalog.describe(name)
        except TABLE_ERRORS as error:
            result.warnings.append(printable(f"{name} has no bundle, and can't be read: {survey.recover_from(error)}"))
        else:
            result.drift.append(Drift(Change.NEW_TABLE, name, Problem(printable(f"{name} has no bundle"))))
    return result


def _bundle_drift(
    survey: Survey, existing: Existing, name: SourceName, targets: Mapping[str, set[str]]
) -> Iterator[Drift]:
    project = survey.connection.project
    for each in _differences(survey, existing, name, targets):
        is_of_record = each.path[0] == "_metadata"
        locator = Locator(project.read(existing.file)) if is_of_record else existing.bundle.locator
        yield Drift(each.change, name, locator.problem(each.path, printable(f"{name} {each.message}")))


def _differences(
    survey: Survey, existing: Existing, name: SourceName, targets: Mapping[str, set[str]]
) -> list[Difference]:
    path = ["source", "query" if existing.bundle.ingestion.source.query else "table"]
    if name not in survey.listing.tables:
        return [Difference(Change.DROPPED_TABLE, path, "is gone, or the login no longer sees it")]
    try:
        table = survey.catalog.describe(name)
    except TABLE_ERRORS as error:
        return [Difference(Change.UNREADABLE_TABLE, path, f"can't be read: {survey.recover_from(error)}")]
    return list(Comparison(existing.bundle.ingestion, existing.record, table, targets).differences())
