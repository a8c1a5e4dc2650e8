"""The project's own bundles as consumers: the columns of a table that their sources and SQL use."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import SchemaPolicy
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.rule_tables import parse_rule_query
from contractforge.impact.compatibility import Field, Needs, Published, Verdict, judge
from contractforge.ingestion.needed_columns import row_mentions, source_mentions, table_mentions
from contractforge.sql.dialect import parse_expression, parse_query


class _Query:
    def __init__(self, reader: Bundle, table: TableName, query: exp.Expr) -> None:
        self._reader, self._table = reader, table
        for identifier in query.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
        self._scopes = traverse_scope(query)

    def _exposes(self, source: object, name: str | None, seen: frozenset[int] = frozenset()) -> bool:
        """Whether a source is the table, or selects the table's column `name` with a star. None means any column."""
        if isinstance(source, exp.Table):
            parts = ".".join(part.name for part in source.parts)
            return isinstance(source.this, exp.Identifier) and self._reader.real_name(split_name(parts)) == self._table
        if not isinstance(source, Scope) or id(source) in seen:
            return False
        seen |= {id(source)}
        if isinstance(source.expression, exp.SetOperation):
            sides = (source.expression.left.unnest(), source.expression.right.unnest())
            return any(
                self._exposes(s, name, seen) for s in self._scopes if any(s.expression is each for each in sides)
            )
        for output in source.expression.selects if isinstance(source.expression, exp.Query) else ():
            star = output.this if isinstance(output, exp.Column) else output
            if isinstance(star, exp.Star) and name not in (each.name for each in star.args.get("except_") or ()):
                qualifier = output.table if isinstance(output, exp.Column) else ""
                if any(self._exposes(each, name, seen) for each in self._sources(source, qualifier)):
                    return True
        return False

    @staticmethod
    def _sources(scope: Scope, qualifier: str = "") -> list[object]:
        return [source for alias, (_, source) in scope.selected_sources.items() if qualifier in ("", alias)]

    def named_columns(self) -> Iterator[str]:
        for scope in self._scopes:
            # `scope.columns` lacks the columns in HAVING, QUALIFY and ORDER BY.
            for column in [*scope.columns, *scope.find_all(exp.Column)]:
                parts = [part.name for part in column.parts]
                at = next((i for i, part in enumerate(parts[:-1]) if part in scope.selected_sources), None)
                name, sources = (
                    (parts[0], self._sources(scope)) if at is None else (parts[at + 1], self._sources(scope, parts[at]))
                )
                if any(self._exposes(source, name) for source in sources):
                    yield name
            for join in scope.expression.args.get("joins") or ():
                shared = (each.name for each in join.args.get("using") or ())
                yield from (name for name in shared if any(self._exposes(s, name) for s in self._sources(scope)))

    def passes_through(self, name: str | None) -> bool:
        return bool(self._scopes) and self._exposes(self._scopes[-1], name)


def _columns_named_by(reader: Bundle) -> set[str]:
    """The source's columns that the contract names."""
    ingestion = reader.ingestion
    names = {name.lower() for _, name in source_mentions(ingestion)}
    if ingestion.reshaping:
        shape = ingestion.reshaping[1]
        paths = [*shape.columns, *(each.column for each in shape.parse_json), *(each.path for each in shape.arrays)]
        paths += [path for each in shape.zip_arrays for path in each.columns]
        paths += [
            name for c in shape.columns.values() if c.expression for name in columns_in(parse_expression(c.expression))
        ]
        names |= {path.split(".")[0].lower() for path in paths}
    made = (*ingestion.column_mapping.values(), *ingestion.transform.derive, *ingestion.transform.composite_keys)
    later = [name for _, name in (*row_mentions(ingestion), *table_mentions(reader))]
    later += [part for parts in ingestion.transform.composite_keys.values() for part in parts]
    return names | set(map(str.lower, later)) - set(map(str.lower, made))


def _columns_in_rules(reader: Bundle, table: TableName) -> Iterator[str]:
    rules = reader.ingestion.quality_rules
    for reference in rules.references:
        if reader.consulted_name(split_name(reference.table)) == table:
            yield from (name.lower() for _, name in reference.pairs)
    for rule in rules.queries:
        yield from _Query(reader, table, parse_rule_query(rule)).named_columns()


def judge_reader(reader: Bundle, table: TableName, before: Published, after: Published, *, edited: bool) -> Verdict:
    """A bundle is assumed to need each column that it uses to keep its type family and its unit."""
    ingestion, was = reader.ingestion, before.fields or {}
    query = _Query(reader, table, parse_filled(ingestion.source.query, parse_query)) if ingestion.source.query else None
    known: Set[str] = {*was, *(after.fields or {})}
    passed_through = {name for name in known if table in reader.reads and (not query or query.passes_through(name))}
    is_narrowed = bool(ingestion.select_columns or (ingestion.reshaping and ingestion.reshaping[1].columns))
    used = (set(query.named_columns()) & known if query else set()) | (_columns_named_by(reader) & passed_through)
    used |= set(_columns_in_rules(reader, table)) & known
    if table == reader.item_table and (for_each := for_each_of(ingestion.source)):
        used |= set(map(str.lower, for_each.columns)) & known
    if not is_narrowed and not edited:
        used |= {name for name in passed_through if name in was and not was[name].is_technical}
    fields = {
        key: Field(was[key].name, was[key].family, unit=was[key].unit) if key in was else Field(key, None)
        for key in used
    }
    refuses_new_columns = bool(ingestion.columns) or (ingestion.schema_policy is SchemaPolicy.STRICT and not edited)
    takes_all = bool(passed_through) and passed_through == known and not is_narrowed
    needs = Needs(reader.stem, fields, not (takes_all and refuses_new_columns), owner=reader.owner, is_bundle=True)
    verdict = judge(before, after, needs)
    if edited and verdict.new and all(issue.reason in ("type", "unit", "grain") for issue in verdict.new):
        note = "it is edited in this change too, perhaps to match; declare it as a consumer to say what it needs"
        return replace(verdict, needs=replace(needs, confirmed=False, note=note))
    return verdict
