"""Comparing a project's bundles with a git revision, or with what was last loaded. It writes nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.names import TableName
from contractforge.errors import ContractError, ContractForgeError, UsageError
from contractforge.impact.compatibility import Published, judge
from contractforge.impact.downstream import judge_reader
from contractforge.impact.last_load import last_load, load_of
from contractforge.impact.publishing import Columns, as_stored, columns_of, declared_needs, published_by
from contractforge.impact.report import Report, TableImpact
from contractforge.impact.revision import checked_out
from contractforge.sources.base import Shape
from contractforge.steps.prediction import Predictor
from contractforge.steps.recording import require_runnable
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class _Earlier:
    bundle: Bundle
    digest: str
    columns: Columns | None
    is_chosen: bool = True


def _columns(shape: Shape) -> Columns | None:
    return columns_of(shape.typed) if shape.typed else None if shape.names is None else dict.fromkeys(shape.names)


def _differ_only_in_drops(was: _Earlier, bundle: Bundle) -> bool:
    """Whether the contract is unchanged except for added `drop_columns`, so that its earlier columns still hold."""
    then, now = ({**each.resolved, "drop_columns": None} for each in (was.bundle, bundle))
    drops_more = set(was.bundle.ingestion.drop_columns) < set(bundle.ingestion.drop_columns)
    return was.digest == bundle.digest or (drops_more and then == now)


class _Comparison:
    def __init__(self, loader: Loader, workspace: Workspace, context: RunContext) -> None:
        self._loader = loader
        self._workspace = workspace
        self._context = context
        self._entries = [loader.entry(files) for files in loader.project.bundle_files]
        self._chosen = [entry for entry in self._entries if loader.chooses(entry.files.path)]
        self._bundles = [entry.bundle for entry in self._entries if entry.bundle]
        self._predictor = Predictor(workspace, context, loader.writers_of)
        self.warnings = [
            f"{entry.stem} is invalid, so what it reads is not known" for entry in self._entries if entry.bundle is None
        ]
        if problems := [problem for entry in self._chosen for problem in entry.problems]:
            raise ContractError(problems)
        for entry in self._chosen:
            require_runnable(entry.require(), context)

    def last_loaded(self) -> Iterator[_Earlier]:
        workspace, project = self._workspace, self._loader.project
        if not workspace.may_have_tables:
            return
        for bundle in self._bundles:
            if last := last_load(bundle, workspace.ledger(bundle.evidence_home)):
                yield _Earlier(last.bundle, last.digest, last.columns)
        if self._loader.path == project.root:
            ledger = workspace.ledger(project.effective_environment.evidence_home)
            runs = ledger.loads(project=project.name)
            written = {str(entry.target) for entry in self._entries}
            for table, run in {run.target_table: run for run in runs if run.target_table not in written}.items():
                if workspace.store.open(TableName.parse(table)) and (last := load_of(run, ledger, project.root)):
                    yield _Earlier(last.bundle, last.digest, last.columns)

    def at_revision(self, root: Path) -> Iterator[_Earlier]:
        project = self._loader.project
        try:
            entries = _entries_in(root, self._loader)
        except ContractForgeError as error:
            raise UsageError(f"the project can't be loaded as it was at that revision: {error}") from None
        self.warnings += [
            f"{e.stem} was invalid at that revision, so it counts as new" for e in entries if not e.bundle
        ]

        def with_data(bundle: Bundle) -> Bundle:
            """Read a source that git doesn't track from the working tree."""
            path = (bundle.ingestion.source.path or "").removeprefix("project://")
            is_kept = path and not Path(path).is_absolute() and any(root.glob(path.rstrip("/.") or "*"))
            return bundle if is_kept else replace(bundle, root=project.root)

        paths = [project.root / entry.files.path.relative_to(root) for entry in entries if entry.bundle]
        bundles = [with_data(entry.bundle) for entry in entries if entry.bundle]
        predictor = Predictor(self._workspace, self._context, lambda name: [b for b in bundles if b.target == name])
        for bundle, path in zip(bundles, paths, strict=True):
            columns = None if bundle.ingestion.columns else _columns(predictor.predict(bundle).produced)
            yield _Earlier(bundle, bundle.digest, columns, self._loader.chooses(path))

    def tables(self, earlier: Sequence[_Earlier]) -> Iterator[TableImpact]:
        digests = {each.digest for each in earlier}
        for bundle in (entry.require() for entry in self._chosen):
            same_table = [each for each in earlier if each.bundle.target == bundle.target]
            was = next((each for each in same_table if each.bundle.stem == bundle.stem), next(iter(same_table), None))
            impact = self._changed(bundle, was, digests)
            if impact.verdicts or impact.digest_before != impact.digest_after or any(impact.differences):
                yield impact
        written = {entry.target for entry in self._entries}
        for was in earlier:
            if was.is_chosen and was.bundle.target not in written:
                yield self._impact(was.bundle, None, was, Published(None, is_removed=True), digests)

    def _changed(self, bundle: Bundle, was: _Earlier | None, digests: set[str]) -> TableImpact:
        shape = Shape() if bundle.ingestion.columns else self._predictor.predict(bundle).produced
        columns = _columns(shape)
        if was and was.columns and columns is None and _differ_only_in_drops(was, bundle):
            dropped = set(map(str.lower, bundle.ingestion.drop_columns))
            columns = {name: kind for name, kind in was.columns.items() if name.lower() not in dropped}
        elif was and was.columns and columns:
            columns = as_stored(columns, was.columns)
        after = published_by(bundle.ingestion, columns)
        why = f"the columns, since {shape.unknown_because or 'they depend on the rows'}; declare them under `columns`"
        impact = self._impact(bundle, bundle, was, after, digests)
        return replace(
            impact, unknown_because=why * (after.fields is None), reconciliation=self._reconciliation(bundle)
        )

    def _impact(
        self, subject: Bundle, now: Bundle | None, was: _Earlier | None, after: Published, digests: set[str]
    ) -> TableImpact:
        before, table = published_by(was.bundle.ingestion, was.columns) if was else after, subject.target
        readers = {
            reader.stem: judge_reader(reader, table, before, after, edited=reader.digest not in digests)
            for reader in self._bundles
            if table in (*reader.reads, *reader.consults) and reader.target != table
        }
        verdicts = dict(readers)
        for needs in declared_needs(was.bundle.consumers if was else None, now.consumers if now else None):
            used = readers[needs.id].needs.fields if needs.id in readers else {}
            # A reader that is also a declared consumer needs its declared fields and the columns that it uses.
            present = {key: replace(field, type=None, unit=None) for key, field in used.items()}
            verdicts[needs.id] = judge(before, after, replace(needs, fields={**present, **needs.fields}))
        return TableImpact(
            str(table),
            before,
            after,
            [verdicts[name] for name in sorted(verdicts)],
            subject.stem,
            was.digest if was else None,
            now.digest if now else None,
        )

    def _reconciliation(self, bundle: Bundle) -> Mapping[str, Any] | None:
        if not self._workspace.may_have_tables:
            return None
        row = self._workspace.ledger(bundle.evidence_home).last_step(bundle, "reconcile", contract_digest=bundle.digest)
        result = json.loads(row.result_json) if row else None
        return result if result and result["rows_a"] is not None else None


def _entries_in(root: Path, today: Loader) -> list[Entry]:
    if not any(root.iterdir()):
        return []
    then = Loader(root, today.project.chosen_env)
    return [then.entry(files) for files in then.project.bundle_files]


def project_impact(loader: Loader, workspace: Workspace, context: RunContext, revision: str | None) -> Report:
    comparison = _Comparison(loader, workspace, context)
    if revision is None:
        earlier, against = list(comparison.last_loaded()), "what was last loaded"
        comparison.warnings += [f"nothing has been loaded into {workspace.describe()}"] * (not earlier)
    else:
        with checked_out(loader.project.root, revision) as (root, commit):
            earlier, against = list(comparison.at_revision(root)), f"{revision} ({commit[:12]})"
    return Report(list(comparison.tables(earlier)), against, comparison.warnings)
