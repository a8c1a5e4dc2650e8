"""What a table that follows others was last made from, and whether anything but their rows has changed since."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.expressions import expressions_in, parameters_of_rows
from contractforge.contracts.ingestion import RUN_LABELS, Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import PLACEHOLDER, parse_filled
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractForgeError
from contractforge.formats import require_readable
from contractforge.ingestion.staging import ranking_columns
from contractforge.ingestion.volatility import uses_clock_or_chance
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import standing_runs
from contractforge.sql.dialect import parse_expression
from contractforge.sql.row_expressions import AGGREGATES, WINDOW_FUNCTIONS
from contractforge.sql.tables import ROW_GENERATORS
from contractforge.storage.base import Store, Table, newest_marker
from contractforge.storage.versions import Commit, Version, changes_rows, commits_from, version_of

_FORMAT = 1
_NO_EFFECT_ON_ROWS = ("annotations", "operations", "access", "consumers", "dry_run", *RUN_LABELS)
_MAKING_ROOM = ("CREATE TABLE", "ADD COLUMN", "ADD COLUMNS", "CLUSTER BY")
_OF_THE_SESSION = (exp.TableSample, exp.CurrentUser, exp.SessionUser, exp.CurrentCatalog, exp.CurrentSchema)


@dataclass(frozen=True)
class Appended:
    """What an append needs to recognize its rows in the source, once the version that it last read is gone."""

    recipe: str | None
    """A digest of the transforms that made the rows' values. None if it was not the same for all rows."""
    columns: Sequence[str]
    """Those that every load has supplied, in lower case."""
    last_columns: Sequence[str]


@dataclass(frozen=True)
class Basis:
    """It is stored as `refresh_json`, and holds no value of a row or of a parameter."""

    run_id: str
    contract: str
    parameters: str
    release: str
    inputs: Mapping[str, Version]
    appended: Appended | None = None

    def as_json(self) -> str:
        return json.dumps({"format": _FORMAT, **asdict(self)})

    @classmethod
    def parse(cls, text: str) -> Basis:
        found = json.loads(text)
        require_readable("the state of refresh", found["format"], _FORMAT)
        inputs = {name: Version(**version) for name, version in found["inputs"].items()}
        appended = Appended(**found["appended"]) if found.get("appended") else None
        return cls(found["run_id"], found["contract"], found["parameters"], found["release"], inputs, appended)

    def difference(self, earlier: Basis) -> str | None:
        """Apart from the inputs."""
        if self.contract != earlier.contract:
            return "the contract has changed"
        if self.parameters != earlier.parameters:
            return "a parameter has changed"
        return "the engine or the release has changed" if self.release != earlier.release else None


def basis_of(bundle: Bundle, context: RunContext, run: RunRow, inputs: Mapping[TableName, Input]) -> Basis:
    contract = {key: value for key, value in bundle.resolved.items() if key not in _NO_EFFECT_ON_ROWS}
    return Basis(
        run.run_id,
        digest_of(contract),
        digest_of({name: context.parameters.get(name) for name in parameters_of_rows(bundle.ingestion)}),
        f"{run.engine} {run.framework_version}",
        {str(name): each.version for name, each in inputs.items() if each.version},
    )


class Input:
    """A table that the query reads, at one version for the whole run, so that a later commit is left to the next."""

    def __init__(self, engine: Engine, store: Store, table: Table) -> None:
        self._engine = engine
        self.table = table
        self.version = version_of(table)
        """None if the table can only be read as it is at each moment."""
        if self.version and store.capabilities.enforces_access:
            try:
                _ = self.rows
            except ContractForgeError:  # a filter or a mask forbids time travel, even where the history can be read
                self.version = None

    @cached_property
    def rows(self) -> Relation:
        """A table in a folder is a snapshot already. One in a catalog is read as it is now, unless it is pinned."""
        version = None if self.table.location else self.version
        return self._engine.scan(self.table.as_of(version.number) if version else self.table)


def foreign_change(table: Table, last: RunRow | None, replays_in: History | None = None) -> str | None:
    """Why the target may not be as the run `last` left it. Given the history, the bundle's replays don't count."""
    if table.version is None:
        return "the table's history can't be read, so others' changes to it can't be seen"
    load, causes = ("load", "a restore") if replays_in else ("refresh", "a restore, a replay")
    changed = f"the table has been changed since its last {load}, by {causes} or another writer"
    if last is None or last.table_version_before is None or last.table_version_after is None:
        return f"the record of the table's last {load} is gone"
    commits = commits_from(table, last.table_version_before + 1)
    if table.version < last.table_version_after:
        return changed
    if len(commits) != table.version - last.table_version_before:
        return f"the table's log no longer shows all that happened since its last {load}"
    others = [c for c in commits if changes_rows(c) and c.get("operation") not in _MAKING_ROOM and not _is_of(last, c)]
    if others and replays_in:
        runs = standing_runs(replays_in.successes())
        replays = [run for run in runs if run.is_replay and run.write_committed and run.bundle == last.bundle]
        others = [commit for commit in others if not any(_is_of(run, commit) for run in replays)]
    return changed if others else None


def _is_of(run: RunRow, commit: Commit) -> bool:
    return commit["version"] == run.table_version_after and newest_marker([commit]).intent_id in (None, run.intent_id)


def unrepeatable(bundle: Bundle, context: RunContext, query: exp.Query, columns: Iterable[str]) -> str | None:
    """Why the same input may give another result at another time. `columns` are those of the query's tables."""
    ingestion = bundle.ingestion
    if any(kind == "secret" for kind, _ in PLACEHOLDER.findall(ingestion.source.query or "")):
        return "the query uses a secret, and whether that has changed is not recorded"
    names = [*columns, *(alias.alias for alias in query.find_all(exp.Alias)), *ingestion.transform.derive]
    trees: list[tuple[KeyPath, exp.Expr]] = [(["the query"], query), *_expressions(ingestion, context)]
    return next(filter(None, (_why_unrepeatable(path, tree, names) for path, tree in trees)), None)


def unrepeatable_choice(ingestion: Ingestion, context: RunContext, columns: Iterable[str]) -> str | None:
    """Why the same rows may have other keys at another time, or others of them may be kept."""
    names, reasons = [*columns, *ingestion.transform.derive], dict[str, str | None]()

    def inherited(used: Iterable[str]) -> str | None:
        return next(filter(None, (reasons.get(name.lower()) for name in used)), None)

    shaped = ingestion.reshaping[1].listed if ingestion.reshaping else {}
    for path, tree in _expressions(ingestion, context):
        reason = _why_unrepeatable(path, tree, names) or inherited(columns_in(tree))
        if list(path[:2]) == ["transform", "derive"]:
            reasons[str(path[2]).lower()] = reason
        elif "shape" in path[:2]:
            reasons[shaped[str(path[-2])].lower()] = reason
        elif reason and path[0] != "quality_rules":
            return reason
    reasons |= {name.lower(): inherited(parts) for name, parts in ingestion.transform.composite_keys.items()}
    return inherited([*ingestion.keys, *ingestion.change_order, *ranking_columns(ingestion)])


def window_across(keys: Iterable[str], ingestion: Ingestion, context: RunContext) -> str | None:
    """The contract's first key with a window function that may see rows with other values in one of `keys`.

    Without `keys`, that is any window function.
    """
    wanted = set(map(str.lower, keys))
    for path, tree in _expressions(ingestion, context):
        for window in tree.find_all(exp.Window):
            parts = (part for part in window.args.get("partition_by") or () if isinstance(part, exp.Column))
            partitions = {part.name.lower() for part in parts if not part.table} - altered_columns(ingestion)
            if not (wanted and wanted <= partitions):
                return ".".join(map(str, path))
    return None


def _expressions(ingestion: Ingestion, context: RunContext) -> Iterator[tuple[KeyPath, exp.Expr]]:
    for each in expressions_in(ingestion):
        yield each.path, parse_filled(str(each.text), parse_expression, context.placeholder)


def _why_unrepeatable(path: KeyPath, tree: exp.Expr, columns: Iterable[str]) -> str | None:
    from contractforge.spark_sql.functions import FUNCTIONS  # slow to import

    where, known = ".".join(map(str, path)), {*FUNCTIONS, *AGGREGATES, *WINDOW_FUNCTIONS, *ROW_GENERATORS}
    if uses_clock_or_chance(tree, columns) or tree.find(*_OF_THE_SESSION):
        return f"{where} depends on the clock, chance or the user"
    if any(column.parts[0].name.lower() == "_metadata" for column in tree.find_all(exp.Column)):
        return f"{where} depends on the files that hold the rows"
    for call in tree.find_all(exp.Anonymous):
        is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
        if is_qualified or call.name.lower() not in known:
            return f"{where} calls {call.name}, which is not known to depend on its arguments alone"
    return None
