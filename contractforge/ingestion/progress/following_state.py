"""The stored state of `refresh` and `read.changes`: the contract and the input versions of the last load."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.expressions import parameters_of_rows
from contractforge.contracts.ingestion import RUN_LABELS
from contractforge.contracts.names import TableName
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractForgeError
from contractforge.formats import require_readable
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow
from contractforge.storage.base import Store, Table
from contractforge.storage.versions import Version, version_of

_FORMAT = 1
_NO_EFFECT_ON_ROWS = ("annotations", "operations", "access", "consumers", "dry_run", *RUN_LABELS)


@dataclass(frozen=True)
class Appended:
    """What an append needs to recognize its rows in the source, once the version that it last read is gone."""

    recipe: str | None
    """A digest of the transforms that made the rows' values. None if it was not the same for all rows."""
    columns: Sequence[str]
    """The columns that every load has supplied, in lower case."""
    last_columns: Sequence[str]


@dataclass(frozen=True)
class Basis:
    """What a load was computed from. Stored as `refresh_json`, it holds no value of a row or of a parameter."""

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
        """What has changed since `earlier`, other than the inputs' versions. None if nothing has."""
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
        """None if the table allows no time travel."""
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


def is_covered(history: History, last: Basis, earlier: RunRow | None) -> bool:
    """False if the run `earlier` loaded rows without `read.changes` after `last` was stored."""
    if earlier is None or earlier.run_id == last.run_id:
        return True
    recording = history.finished_run(run_id=last.run_id)
    return recording is not None and (earlier.sequence or 0) < (recording.sequence or 0)
