"""Checking each case of a tests file against its bundle, and resolving its tables and files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath, Locator
from contractforge.contracts.fields import Finding
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.rule_names import choices
from contractforge.errors import ContractError, Problem, suggestion
from contractforge.testing.model import SOURCE, Case, Rows, TestsFile

_IMPLIED_RULES = ("merge_keys_unique", "grain")


@dataclass(frozen=True)
class Given:
    """Given rows or a given file, with their position in the tests file."""

    written: Rows
    path: KeyPath
    locator: Locator
    file: Path | None = None

    def refusal(self, message: str, *inside: str | int) -> ContractError:
        """An error at these rows. `inside` is a row's position and a column's name."""
        place: KeyPath = ["file"] if self.file else ["rows", *inside]
        message = (
            f"{self.written.file}: {'.'.join(map(str, inside[1:]))}: {message}" if self.file and inside else message
        )
        return ContractError(problems_in(self.locator, [([*self.path, *place], message)]))


@dataclass(frozen=True)
class Test:
    """A case, with the file's defaults applied and its tables resolved."""

    case: Case
    place: Problem
    parameters: Mapping[str, str]
    now: str | None
    existing: Given | None
    source: Given | None
    """None if the source reads the given `tables`."""
    tables: Mapping[TableName, Given]


def problems_in(locator: Locator, findings: Sequence[Finding]) -> list[Problem]:
    return locator.problems((list(_as_written(locator.data, path)), message) for path, message in findings)


def _as_written(node: object, path: KeyPath) -> Iterator[str | int]:
    """The path without the key `rows` or `file`, if the user wrote the shorthand list or string."""
    for key in path:
        if key in ("rows", "file") and isinstance(node, list | str):
            continue
        yield key
        if isinstance(node, Mapping):
            node = node.get(key)
        else:
            node = node[key] if isinstance(node, list) and isinstance(key, int) and key < len(node) else None


class Resolver:
    def __init__(self, bundle: Bundle, written: TestsFile, locator: Locator, folder: Path, loader: Loader) -> None:
        self._bundle, self._written, self._locator = bundle, written, locator
        self._folder, self._loader = folder, loader
        self._tables = sorted({*bundle.reads, *bundle.consults} - {bundle.target})
        source = bundle.ingestion.source
        self._source_table = None if source.warehouse_query else next(iter(bundle.reads), None)
        self.findings: list[Finding] = []

    def test(self, at: int) -> Test:
        case, path, shared = self._written.tests[at], ("tests", at), self._written
        given = self._given(shared.given, ["given"]) | (own := self._given(case.given, [*path, "given"]))
        source = given.pop(None, None)
        for table, rows in own.items():
            if source and table and table not in self._bundle.rule_tables:
                message = "would not be read: 'source' stands for the query's result, so the query doesn't run"
                if table == self._bundle.item_table:
                    message = "would not be read: no request is made, so give the item's columns in the source's rows"
                self.findings.append((rows.path, message))
        self._check_parameters(shared.parameters, [])
        self._check_parameters(case.parameters, path)
        needed = self._bundle.rule_tables if source else (*self._bundle.reads, *self._bundle.rule_tables)
        for name in (each for each in self._tables if each in needed and each not in given):
            self._require(path, SOURCE if name == self._source_table else self._spelling(name), str(name))
        if not (source or self._bundle.reads or self._bundle.ingestion.source.warehouse_query):
            self._require(path, SOURCE, "the source")
        if case.window and not self._bundle.ingestion.execution.windowing:
            self.findings.append(([*path, "window"], "the contract has no execution.window"))
        if case.earlier_reads and case.existing is None:
            self.findings.append(([*path, "earlier_reads"], "earlier loads left a table; give existing too, or []"))
        self._check_rules(case, [*path, "expect"])
        return Test(
            case,
            self._locator.problem(path, case.name),
            shared.parameters | case.parameters,
            case.now or shared.now,
            self._located(case.existing, [*path, "existing"]) if case.existing else None,
            source,
            {name: rows for name, rows in given.items() if name},
        )

    def _check_parameters(self, given: Mapping[str, str], path: KeyPath) -> None:
        """Report a likely typo in a parameter's name, which would leave the real parameter at its default."""
        found = PLACEHOLDER.findall(self._bundle.ingestion.model_dump_json())
        used = {name.strip() for kind, name in found if kind == "parameter"}
        for name in given:
            if name not in used and (hint := suggestion(name, used - set(given))):
                self.findings.append(([*path, "parameters", name], f"the contract has no such parameter.{hint}"))

    def _require(self, path: KeyPath, key: str, what: str) -> None:
        message = f"the load reads {what}; give its rows or a file under '{key}', or [] for no rows"
        self.findings.append(([*path, "given"], message))

    def _given(self, written: Mapping[str, Rows], path: KeyPath) -> dict[TableName | None, Given]:
        """Table name to its given rows. The key None stands for a source that is not a table."""
        found: dict[TableName | None, Given] = {}
        for key, rows in written.items():
            try:
                name = self._source() if key.lower() == SOURCE else self._table(key)
                if name in found:
                    raise ValueError(f"'{found[name].path[-1]}' is the same table; keep one")
                found[name] = self._located(rows, [*path, key])
            except ValueError as error:
                self.findings.append(([*path, key], str(error)))
        return found

    def _source(self) -> TableName | None:
        if self._bundle.ingestion.refresh:
            raise ValueError(f"refresh follows the query's tables, so give those: {self._choices}")
        if self._source_table == self._bundle.target:
            raise ValueError("the source is the target itself; give its rows under existing")
        return self._source_table

    def _table(self, key: str) -> TableName:
        parts = split_name(key)
        matches = [name for name in self._tables if name == self._bundle.real_name(parts)]
        matches = matches or [name for name in self._tables if ".".join(parts) in self._spellings(name)]
        if len(matches) > 1:
            raise ValueError(f"could be {' or '.join(map(str, matches))}; write the full name")
        if matches:
            return matches[0]
        if ".".join(parts) in self._spellings(self._bundle.target):
            raise ValueError("this is the target; give its rows under existing")
        hint = suggestion(key, [SOURCE, *(each for name in self._tables for each in self._spellings(name))])
        raise ValueError(f"the load reads no such table; it reads {self._choices or SOURCE}.{hint}")

    @property
    def _choices(self) -> str:
        return ", ".join(map(self._spelling, self._tables))

    def _spellings(self, name: TableName) -> list[str]:
        layers = (f"{entry.layer}.{name.table}" for entry in self._loader.may_write(name) if entry.layer)
        return [*layers, str(name), f"{name.schema}.{name.table}", name.table]

    def _spelling(self, name: TableName) -> str:
        return self._spellings(name)[0]

    def _located(self, rows: Rows, path: KeyPath) -> Given:
        if rows.file is None:
            return Given(rows, path, self._locator)
        root, relative = self._loader.project.root, rows.file.removeprefix("project://")
        file = Path(os.path.normpath((self._folder if relative == rows.file else root) / relative))
        if "://" in relative or "\0" in relative:
            self.findings.append(([*path, "file"], "expected the path of a local file or folder"))
        elif not os.path.exists(file):  # noqa: PTH110, since Path.exists raises on a name that is too long
            self.findings.append(
                ([*path, "file"], f"'{rows.file}' does not exist; a path starts at this file's folder")
            )
        return Given(rows, path, self._locator, file)

    def _check_rules(self, case: Case, path: KeyPath) -> None:
        ingestion = self._bundle.ingestion
        implied = [*_IMPLIED_RULES, "not_null", *(f"{name.lower()}_not_null" for name in ingestion.never_null_columns)]
        known = [*choices(ingestion), *implied, *["bad_value"] * (ingestion.on_bad_value != "fail")]
        named: list[tuple[KeyPath, str]] = [(["fails", at], name) for at, name in enumerate(case.expect.fails)]
        for place, name in (*named, *((["breaks", name], name) for name in case.expect.breaks)):
            if name.lower() not in known:
                hint = suggestion(name, known) or f" Its rules are: {', '.join(choices(ingestion)) or 'none'}"
                key = place[:1] if len(case.expect.fails) == 1 and place[0] == "fails" else place
                self.findings.append(([*path, *key], f"the contract has no rule '{name}'.{hint}"))
