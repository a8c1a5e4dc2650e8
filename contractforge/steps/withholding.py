"""Which columns' values a rule's message must not show."""

from __future__ import annotations

from collections.abc import Set
from functools import cached_property

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.names import TableName
from contractforge.contracts.project import Project
from contractforge.errors import ContractForgeError
from contractforge.governance.likely_pii import suggested_by_name
from contractforge.governance.personal_data import ALL, personal_columns, personal_outputs
from contractforge.workspace import Workspace


def shows_values(bundle: Bundle) -> bool:
    rules = bundle.ingestion.quality_rules
    return bool(rules.ranges or rules.patterns or rules.references or rules.freshness or rules.queries)


def personal_in_project(bundle: Bundle, workspace: Workspace) -> set[str]:
    """The PII columns, by the bundle, its upstream bundles and the catalog. If one can't be read, all columns count."""
    try:
        name = bundle.environment.name
        env = name if bundle.project and name in Project(bundle.root).settings.environments else None
        loader = Loader(bundle.root, env) if bundle.project else None

        def may_write(table: TableName) -> list[Entry]:
            """Matches on the table's name alone, since the run's environment may rename catalogs differently."""
            entries = map(loader.entry, loader.project.mentioning(table.table)) if loader else ()
            return [
                each for each in entries if (each.target.table if each.target else each.likely_table()) == table.table
            ]

        return personal_columns(bundle, may_write, workspace.catalog)
    except ContractForgeError:
        return {ALL}


class Withholding:
    """Decides which columns are PII. It reads the project and the catalog only when a value is about to be shown."""

    def __init__(self, bundle: Bundle, workspace: Workspace, context: RunContext) -> None:
        self._bundle, self._workspace, self._given = bundle, workspace, context.personal_columns

    @cached_property
    def _personal(self) -> Set[str]:
        return personal_in_project(self._bundle, self._workspace) if self._given is None else set(self._given)

    def has_personal(self) -> bool:
        return bool(self._personal)

    def is_personal(self, name: str, query: exp.Query | None) -> bool:
        personal = self._personal
        if query:
            guessed = {each.name.lower() for each in query.find_all(exp.Column) if suggested_by_name(each.name)}
            personal = personal_outputs(query, {*personal, *guessed})
        is_named = name.lower().startswith(tuple(personal))  # a flattened struct's fields start with its name
        return bool(ALL in personal or is_named or suggested_by_name(name))
