"""Replace with incremental_files: a slice holds the rows of all of its files, each as it was last loaded.

The list of loaded files has the fingerprints of each file's slices. The arriving files are read first, to learn theirs.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.expressions import parameters_in
from contractforge.contracts.file_options import file_options
from contractforge.engines.base import Engine, Relation, count_rows, total_rows
from contractforge.errors import DataError
from contractforge.ingestion.fingerprints import slice_fingerprint, uncancelled
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.file_records import Arrival, first_few, folders_among, in_same_folders
from contractforge.ingestion.progress.file_slice_plan import NO_SLICES, Neighbour, SlicePlan, Slices, plan_slices, union
from contractforge.ingestion.progress.files import LoadedFiles
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, is_kept, set_outcome
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ingestion.volatility import depends_only_on_rows
from contractforge.ledger.rows import FileRow, FingerprintKind
from contractforge.sources.listed_files import FILE_NUMBER
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import INTEGER_DIGITS, Column, Kind, Schema, parse_type
from contractforge.storage.base import Table

_MOST_IN_A_FILE, _MOST_IN_A_LOAD = 1000, 500_000
"""A file's slices aren't recorded if they exceed the first limit, or the file's share of the second."""
_DIGITS = 16
_SAME_TEXT = (*INTEGER_DIGITS, Kind.STRING, Kind.DATE, Kind.BOOLEAN)
"""A value's text stays the same if its column changes between these types."""
_KEYS_THAT_MAKE_ROWS = (
    *("select_columns", "column_mapping", "shape", "schemas", "transform", "filter_expression"),
    *("delete_when", "columns", "quality_rules", "on_quality_fail"),
)


@dataclass(frozen=True)
class _SlicesRecord:
    """A file's `slices_json`."""

    by: Sequence[Sequence[str]] = ()
    """The columns that the fingerprints are of, each with its type if that affects them."""
    slices: list[str] | None = None
    name: str | None = None
    """The fingerprint of the `file_column` in its rows."""
    recipe: str = ""
    """A digest of the contract's keys that made its rows."""
    parameters: str = ""
    """A digest of the parameters that the `recipe` keys use, if there are any."""

    @classmethod
    def of(cls, row: FileRow) -> _SlicesRecord:
        record = json.loads(row.slices_json or "{}")
        return cls(**{key: record[key] for key in cls.__annotations__ if key in record})


def _name_fingerprint(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:_DIGITS]


def _is_among(value: exp.Expr, fingerprints: Collection[str]) -> exp.Expr:
    found = exp.In(
        this=build.call("substring", value, 1, _DIGITS), expressions=[*map(build.literal, sorted(fingerprints))]
    )
    return build.is_true(found) if fingerprints else build.literal(False)


def _lacks_some(before: Slices, now: Slices) -> bool:
    """Whether a corrected file no longer has one of its slices. True also if its earlier slices weren't recorded."""
    return now is not None and (before is None or not before <= now)


class FileSlices(Progress):
    def __init__(
        self,
        bundle: Bundle,
        engine: Engine,
        record: RunRecord,
        context: RunContext,
        files: LoadedFiles,
        table: Table | None,
    ) -> None:
        self._ingestion = ingestion = bundle.ingestion
        self._engine, self._record, self._files = engine, record, files
        self._table = None if record.run.full_refresh else table
        used = [name for name, path in parameters_in(ingestion).items() if path[0] in _KEYS_THAT_MAKE_ROWS]
        self._parameters = digest_of({name: context.parameters.get(name) for name in used})[:_DIGITS] if used else ""
        reading = [ingestion.source.read.ddl, file_options(ingestion.source).model_dump(exclude_defaults=True)]
        self._recipe = digest_of([reading, *map(bundle.resolved.get, _KEYS_THAT_MAKE_ROWS)])[:_DIGITS]
        self._resolve = context.placeholder
        self._columns: list[Column] = []
        self._file_column: str | None = None
        self._found: dict[int, Slices] = {}
        """The slices of each file that was read, by file number."""
        self._old: dict[Arrival, Slices] = {}
        self._old_names: set[str] = set()
        """Fingerprints of the corrected files' names, if `file_column` identifies all of their stored rows."""
        self._plan = SlicePlan()

    def narrow(self, wanted: Wanted) -> Wanted:
        return replace(wanted, numbers_files=True)

    def needs_more(self, staged: Staged) -> bool:
        if not self._files.arrivals:
            return False
        self._columns = [self._as_stored(staged.data[name]) for name in self._ingestion.slice_columns]
        named = unaltered(self._ingestion, filter(None, [self._ingestion.source.read.file_column])).values()
        self._file_column = next((name for name in named if name in staged.data), None)
        self._found = self._slices_by_file(staged)
        arriving = {each: self._found.get(number, NO_SLICES) for number, each in enumerate(self._files.read_arrivals)}
        corrections = [each for each in self._files.arrivals if each.corrects]
        self._old = {each: self._slices_before(each, arriving.get(each, NO_SLICES)) for each in corrections}
        self._require_rows(staged, arriving)
        self._old_names = self._names_in_the_table(corrections)
        self._plan = plan_slices(
            union(arriving.values()),
            {each.row.path: slices for each, slices in self._old.items()},
            self._neighbours(staged.data),
            knows_rows_by_name=bool(self._old_names),
        )
        self._files.read_again_too = [each.file for each in self._plan.read_again]
        return bool(self._plan.read_again)

    def _as_stored(self, column: Column) -> Column:
        """The column in the type that the table will have, which may be wider than this delivery's inferred type."""
        declared = {name.lower(): each.type for name, each in self._ingestion.columns.items()}
        if text := declared.get(column.name.lower()):
            return Column(column.name, parse_type(text))
        stored = self._table.schema.find(column.name) if self._table else None
        is_widened = stored and fits(stored.type, column.type)
        return Column(column.name, stored.type) if stored and not is_widened else column

    @property
    def _by(self) -> list[list[str]]:
        return [[c.name.lower(), "" if c.type.kind in _SAME_TEXT else str(c.type)] for c in self._columns]

    def _fingerprint(self, rows: Schema | None = None) -> exp.Expr:
        """The fingerprint of a row's slice, after casting from the types of `rows`. Null if a slice column is null."""
        retyped = {c.name: c.type for c in self._columns if rows and rows[c.name].type != c.type}
        names_one = build.all_of(build.is_not_null(build.column(c.name)) for c in self._columns)
        fingerprint = slice_fingerprint(self._columns)
        for node in [each for each in fingerprint.find_all(exp.Column) if each.name in retyped]:
            node.replace(build.try_cast(node, retyped[node.name]))
        return build.case((names_one, fingerprint))

    def _slices_by_file(self, staged: Staged) -> dict[int, Slices]:
        if FILE_NUMBER not in staged.rows.schema:
            return {}
        most = min(_MOST_IN_A_FILE, _MOST_IN_A_LOAD // len(self._files.to_read))
        values = build.columns([FILE_NUMBER, *(column.name for column in self._columns)])
        is_named = [is_kept(), *map(build.is_not_null, values.values())]
        distinct = build.distinct(values, staged.rows.name, where=build.all_of(is_named))
        file, fingerprint = (
            build.column(FILE_NUMBER),
            build.call("substring", self._fingerprint(staged.data), 1, _DIGITS),
        )
        is_few = build.operator(exp.LTE, build.over(build.count_rows(), [file]), most)
        pairs = build.select({"file": file, "slice": build.case((is_few, fingerprint))}, distinct)
        both = build.columns(["file", "slice"])
        found = defaultdict(set)
        for row in self._engine.fetch(build.distinct(both, pairs)):
            found[row["file"]].add(row["slice"])
        return {number: None if None in slices else frozenset(slices) for number, slices in found.items()}

    def _recorded(self, row: FileRow) -> Slices:
        record = _SlicesRecord.of(row)
        declared = self._ingestion.columns.items()
        renamed = {old.lower(): name.lower() for name, column in declared for old in column.renamed_from}
        by = [[renamed.get(name, name), kind] for name, kind in record.by]
        return frozenset(record.slices) if record.slices is not None and by == self._by else None

    def _slices_before(self, arrival: Arrival, now: Slices) -> Slices:
        assert arrival.corrects
        recorded, names = self._recorded(arrival.corrects.row), self._ingestion.slice_columns
        is_in_its_path = len(folders_among(self._ingestion, names).columns) == len(names) and not arrival.row.moved_from
        return now if recorded is None and now and is_in_its_path else recorded

    def _require_rows(self, staged: Staged, arriving: Mapping[Arrival, Slices]) -> None:
        """A corrected file that gives no valid row is more likely damaged than meant to empty its slices."""
        if self._ingestion.allow_empty:
            return
        numbers = {each: number for number, each in enumerate(arriving)}
        shrunk = [each for each, old in self._old.items() if _lacks_some(old, arriving.get(each, NO_SLICES))]
        with_rows = self._files_with(staged, staged.is_accepted) if shrunk else ()
        if emptied := first_few(each.row.path for each in shrunk if numbers.get(each) not in with_rows):
            raise DataError(
                f"{emptied} has changed and now has no rows to load, so the table would lose those that it had; "
                "nothing was loaded. If that is right, set allow_empty: true"
            )

    def _files_with(self, staged: Staged, rows: exp.Expr) -> set[int]:
        if FILE_NUMBER not in staged.rows.schema:
            return set()
        number = build.columns([FILE_NUMBER])
        query = build.distinct(number, staged.rows.name, where=rows)
        return {row[FILE_NUMBER] for row in self._engine.fetch(query)}

    @cached_property
    def _stored(self) -> Relation | None:
        """None unless the table has the slices' columns."""
        table = self._table
        return self._engine.scan(table) if table and all(c.name in table.schema for c in self._columns) else None

    def _has_name(self, fingerprints: Collection[str]) -> exp.Expr:
        if not (fingerprints and self._file_column):
            return build.literal(False)
        return _is_among(build.call("sha2", build.column(self._file_column), 256), fingerprints)

    def _names_in_the_table(self, corrections: list[Arrival]) -> set[str]:
        column = self._file_column
        if not (corrections and column and (stored := self._stored) and column in stored.schema):
            return set()
        record = {each: _SlicesRecord.of(each.corrects.row).name for each in corrections if each.corrects}
        names = {each: name or _name_fingerprint(each.listed.name) for each, name in record.items()}
        if not set(names.values()).isdisjoint(_SlicesRecord.of(file.row).name for file in self._files.others):
            return set()
        value, guessed = build.column(column), {names[each] for each, name in record.items() if not name}
        [nameless] = count_rows(self._engine, stored, build.is_null(value))
        if nameless and guessed:
            return set()
        if doubtful := set(names.values()) if nameless else guessed:  # the column may be newer than the file's rows
            found = build.select({"name": value}, stored.name, where=self._has_name(doubtful), group_by=[value])
            if total_rows(self._engine, found) != len(doubtful):
                return set()
        return set(names.values())

    def _neighbours(self, data: Schema) -> list[Neighbour]:
        """The other loaded files. One without recorded slices is left out if its path shows that it shares none."""
        recorded = {file: self._recorded(file.row) for file in self._files.others}
        unknown = [file for file, slices in recorded.items() if slices is None]
        names, arrivals = self._ingestion.slice_columns, self._files.arrivals
        if str(self._file_column).lower() in map(str.lower, names):
            unknown = []
        rows = [*(each.row for each in arrivals), *(each.corrects.row for each in arrivals if each.corrects)]
        near = set(in_same_folders(unknown, rows, folders_among(self._ingestion, names)))
        is_timeless = bool(recorded) and depends_only_on_rows(self._ingestion, data.names, self._resolve)
        neighbours = []
        for file, slices in recorded.items():
            if slices is not None or file in near:
                record = _SlicesRecord.of(file.row)
                is_renamed = file.listed and record.name not in (None, _name_fingerprint(file.listed.name))
                reads_the_same = is_timeless and record.recipe == self._recipe and not is_renamed
                neighbours.append(Neighbour(file, slices, reads_the_same, record.parameters != self._parameters))
        return neighbours

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        if self._plan.read_again and FILE_NUMBER in pipeline.rows.schema:
            is_wanted = [self._files.has_arrived, _is_among(self._fingerprint(pipeline.data), self._plan.rebuilt)]
            set_outcome(pipeline, "replace_by", build.negate(build.any_of(is_wanted)), Outcome.ALREADY_LOADED)

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        if not self._files.arrivals:
            return checkpoint
        if self._plan.read_again:
            self._found = self._slices_by_file(staged)
        numbers = {each: number for number, each in enumerate(self._files.read_arrivals)}
        rows = []
        for each in self._files.arrivals:
            slices = self._found.get(numbers.get(each, -1), NO_SLICES)
            name = _name_fingerprint(each.listed.name) if self._file_column else None
            rows.append(
                self._with_slices(
                    each.row, _SlicesRecord(name=name, recipe=self._recipe, parameters=self._parameters), slices
                )
            )
        rows += self._rows_of_files_read_again(len(numbers))
        paths = {row.path_digest for row in rows}
        return replace(checkpoint, files=[*rows, *(row for row in checkpoint.files if row.path_digest not in paths)])

    def _with_slices(self, row: FileRow, record: _SlicesRecord, slices: Slices) -> FileRow:
        record = replace(record, by=self._by, slices=None if slices is None else sorted(slices))
        return replace(row, slices_json=json.dumps(asdict(record)))

    def _rows_of_files_read_again(self, first: int) -> list[FileRow]:
        """New records for the files that were read again, and now have rows in a slice that isn't on their record."""
        rows, rebuilt = [], self._plan.rebuilt
        for number, each in enumerate(self._plan.read_again, first):
            if (found := self._found.get(number, NO_SLICES)) is None:
                slices = None
            elif each.slices is None:
                slices = found
            elif each.slices & rebuilt <= found:
                slices = each.slices | (found & rebuilt)
            else:
                raise DataError(
                    f"{each.file.row.path} shares a slice with an arriving file, and has no rows in that slice when it "
                    "is read again with today's contract and parameters, so nothing was loaded; run a full refresh"
                )
            if slices != each.slices:
                rows.append(
                    self._with_slices(self._files.listed_again(each.file), _SlicesRecord.of(each.file.row), slices)
                )
        return rows

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        if not self._files.arrivals or (stored := self._stored) is None:
            return scope
        plan, unread = self._plan, self._is_of_an_unread_file(stored)
        if not self._files.loaded:
            self._warn_of_unlisted_rows(stored, unread)
        keeps, waiting = [unread] if unread else [], self._waiting_slices()
        outdated = _is_among(self._fingerprint(), {each for each, _ in waiting}) if waiting else None
        scope = replace(scope, outdated=outdated, released_runs={run_id for _, run_id in waiting})
        if plan.kept != NO_SLICES:
            listed = _is_among(self._fingerprint(), plan.kept or plan.rebuilt)
            is_kept_slice = listed if plan.kept else build.negate(listed)
            keeps.append(build.all_of([is_kept_slice, build.negate(self._has_name(self._old_names))]))
            scope = replace(scope, shared=listed if plan.kept else outdated and build.all_of([is_kept_slice, outdated]))
        self._record.warnings += self._warnings(staged)
        return replace(scope, slices=self._vacated(stored), keeps=build.any_of(keeps) if keeps else None)

    def _waiting_slices(self) -> list[tuple[str, str]]:
        """The slices that have only outdated rows, each with the run that rejected all of their corrected ones."""
        history = self._record.history
        if not (self._files.run_ids and history.has_rejected_rows()):
            return []
        kept = self._engine.fetch(uncancelled(history.fingerprints(self._engine, FingerprintKind.KEPT_SLICE)))
        pairs = ((row["row_fingerprint"][:_DIGITS], row["origin_run_id"]) for row in kept)
        return [(each, run_id) for each, run_id in pairs if run_id in self._files.run_ids]

    def _warnings(self, staged: Staged) -> Iterator[str]:
        """Warnings of rows that stay or go, where whoever sent the files may have meant otherwise."""
        if gone := first_few(file.row.path for file in self._plan.kept_for if file.listed is None):
            yield f"gone from the folder, but its rows stay in the slices of this load: {gone}"
        now = {each: self._found.get(number) for number, each in enumerate(self._files.read_arrivals)}
        moved_on = (each for each, old in self._old.items() if old and (new := now.get(each)) and old.isdisjoint(new))
        if names := first_few(each.row.path for each in moved_on if not each.row.moved_from):
            yield (
                f"{names} has changed and has none of its former slices, which lose the rows that it gave them. If "
                "each delivery overwrites the last one's file, restore the table and read it as a plain file source"
            )
        if edited := first_few(each.file.row.path for each in self._plan.read_again if not each.reads_the_same):
            yield f"shares a slice with a corrected file, and was loaded again as the contract reads it today: {edited}"
        if self._ingestion.delete_when and self._has_deletion_in_a_shared_slice(staged):
            yield "a deletion removes only the rows of its own file's earlier version, and other files' rows stay"

    def _has_deletion_in_a_shared_slice(self, staged: Staged) -> bool:
        shared = union([self._plan.kept, *(each.slices for each in self._plan.read_again)])
        is_shared = build.literal(True) if shared is None else _is_among(self._fingerprint(staged.data), shared)
        is_deletion = build.all_of([staged.is_accepted, staged.is_deletion, self._files.has_arrived, is_shared])
        return bool(self._files.read_arrivals and staged.count(self._engine, is_deletion))

    def _vacated(self, stored: Relation) -> Relation | None:
        """The slices that a corrected file had, unless the batch is known to have them."""
        present = NO_SLICES.union(*filter(None, self._found.values()))
        lacking = NO_SLICES.union(*filter(None, self._old.values())) - present
        names = self._old_names if None in self._old.values() else ()
        if not (lacking or names):
            return None
        values = build.columns(column.name for column in self._columns)
        had = build.any_of([_is_among(self._fingerprint(stored.schema), lacking), self._has_name(names)])
        return self._engine.materialize(build.distinct(values, stored.name, where=had))

    def _is_of_an_unread_file(self, stored: Relation) -> exp.Expr | None:
        """Matches stored rows whose `file_column` names no file of this load, as after a bundle is renamed.

        They stay.
        """
        if not (self._file_column and self._file_column in stored.schema):
            return None
        files = self._files
        loaded = [*files.read_again_too, *filter(None, (each.corrects for each in files.arrivals))]
        if not (self._old_names or all(_SlicesRecord.of(file.row).name for file in loaded)):
            return None  # their rows may have other names, and would then stay beside their replacements
        names = {_name_fingerprint(file.name) for file in (*(each.listed for each in files.arrivals), *files.to_read)}
        names.update(filter(None, (_SlicesRecord.of(file.row).name for file in loaded)))
        return build.all_of([build.is_not_null(build.column(self._file_column)), build.negate(self._has_name(names))])

    def _warn_of_unlisted_rows(self, stored: Relation, unread: exp.Expr | None) -> None:
        slices = union(self._found.values())
        in_slices = build.literal(True) if slices is None else _is_among(self._fingerprint(stored.schema), slices)
        staying = build.all_of([in_slices, unread or build.literal(False)])
        total, kept = count_rows(self._engine, stored, in_slices, staying)
        if kept:
            self._record.warnings.append(
                f"this bundle has listed no files yet, and {kept:,} stored rows of its slices stay, since their "
                f"{self._file_column} names no file in the folder; if those files were only renamed, run a full refresh"
            )
        elif total and not unread:
            self._record.warnings.append(
                "this bundle has listed no files yet, so the files that are in the folder now replace their slices; "
                "if files that are gone had rows in those, restore the table and put the files back"
            )
