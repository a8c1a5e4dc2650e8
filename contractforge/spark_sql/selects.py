"""One SELECT, as a chain of stages: rows, groups, windows, generated rows, outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.errors import SqlError, suggestion
from contractforge.sql.types import Kind

from .calls import has_aggregate
from .columns import resolve
from .comparison import require_comparable
from .expressions import condition, translate_expression
from .grouping import Grouping, Item, ordinal, without_negative_zero
from .naming import output_name
from .refusal import refuse
from .scope import Environment, Field, Relation, Scope, SortTerm, Source, Stage
from .sources import extended, from_clause, generate, is_generator, renamed
from .values import Value, listed, require_repeatable
from .windows import sort_term


def _star(node: exp.Expr, scope: Scope) -> Iterator[Item]:
    source = scope.source
    if isinstance(node, exp.Column):
        path = [part.name for part in node.parts[:-1]]
        fields = [field for field in source.fields if [field.table.lower()] == [part.lower() for part in path]]
        if not fields:
            parent = resolve(path, replace(scope, used=[])).type
            if parent.kind is not Kind.STRUCT or node.this.args.get("except_"):
                raise refuse(f"{'.'.join(path)}.* unless it names a table, or a struct without EXCEPT")
            for name in parent.names:
                yield Item(name, exp.Dot(this=exp.column(*reversed(path)), expression=exp.to_identifier(name)))
            return
        node = node.this
    else:
        fields = [field for field in source.fields if not field.hidden]
    left_out = set()
    for column in node.args.get("except_") or ():
        if not isinstance(column, exp.Column) or column.db or (column.table and source.find(column.table)):
            raise refuse("* EXCEPT of a struct's field")
        found = Source("", tuple(fields)).find(column.name, column.table or None)
        if found is None:
            raise SqlError(f"unknown column '{column.name}'.{suggestion(column.name, (f.name for f in fields))}")
        left_out.add(found)
    yield from (Item(field.name, field) for field in fields if field not in left_out)


def _items(select: exp.Select, scope: Scope) -> Iterator[Item]:
    for node in select.expressions:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
            yield from _star(node, scope)
        elif isinstance(node, exp.Aliases):
            if not is_generator(node.this):
                raise SqlError("only a generator such as explode or stack can have several names")
            yield Item("", node.this, names=[name.name for name in node.expressions])
        elif isinstance(node, exp.Alias):
            yield Item(node.alias, node.this, aliased=True, names=[node.alias])
        else:
            yield Item(output_name(node), node)


class Select:
    def __init__(self, select: exp.Select, environment: Environment) -> None:
        self._clauses = select.args
        self._names = environment.names
        self._rows = Scope(environment, from_clause(select, environment))
        self._items = list(_items(select, self._rows))
        aggregating = (
            select.args.get("group") or select.args.get("having") or any(map(has_aggregate, select.expressions))
        )
        self._grouping = Grouping(select.args.get("group"), self._items, self._rows) if aggregating else None
        self._windows, self._window_keys = Stage(self._names), Stage(self._names)
        self._scope = replace(
            self._rows,
            aggregates=self._grouping.aggregates if self._grouping else None,
            keys=self._grouping.keys if self._grouping else {},
            windows=self._windows,
            window_keys=self._window_keys,
            named_windows={window.name.lower(): window for window in select.args.get("windows") or ()},
            used=[],
        )
        self._outputs: list[Field] = []
        self._aliases: list[int] = []
        self._later_stages: list[str] = []
        self._generates = False

    def _reuse(self, name: str, positions: Sequence[int]) -> Value | None:
        """The select item with this name, as a value that another expression can use."""
        found = [position for position in positions if self._outputs[position].name.lower() == name.lower()]
        if len({self._outputs[position].value for position in found}) > 1:
            raise SqlError(f"column '{name}' is ambiguous: the SELECT list has it more than once")
        if not found:
            return None
        output = self._outputs[found[0]]
        if self._grouping:
            # HAVING runs before any later stage, so the expression is written again.
            return require_repeatable(output.value)
        if not output.value.sql.isidentifier():
            column = self._names.column(output.value.type)
            self._later_stages.append(f"{output.value} AS {column}")
            for position in found:
                self._outputs[position] = replace(output, value=column)
        return self._outputs[found[0]].value

    def _lateral_alias(self, name: str, column: Field | None) -> Value | None:
        return None if column else self._reuse(name, self._aliases)

    def _having_alias(self, name: str, column: Field | None) -> Value | None:
        return None if column and column.value.sql in self._scope.keys else self._reuse(name, self._aliases)

    def _qualify_alias(self, name: str, column: Field | None) -> Value | None:
        if column and not self._grouping:
            return None
        return self._having_alias(name, column)

    def _order_alias(self, name: str, column: Field | None) -> Value | None:
        return self._reuse(name, range(len(self._outputs)))

    def _add_outputs(self) -> None:
        scope = replace(self._scope, alias=self._lateral_alias)
        for item in self._items:
            if isinstance(item.node, exp.Expr) and is_generator(item.node):
                if self._generates:
                    raise refuse("two generators in one SELECT list (use LATERAL VIEW)")
                self._generates = True
                stages, fields = generate(item.node, scope)
                self._later_stages += stages
                self._outputs += renamed(fields, item.names, "")
                continue
            value = item.value(scope)
            if item.aliased:
                self._aliases.append(len(self._outputs))
            self._outputs.append(Field(item.name, value))
        if self._generates and (self._windows.columns or self._clauses.get("qualify")):
            raise refuse("a generator and a window function in one SELECT")
        if not self._outputs:
            raise refuse("a SELECT of no columns")

    def _sort_terms(self) -> list[SortTerm]:
        terms = self._clauses["order"].expressions if self._clauses.get("order") else []
        if len(terms) == 1 and _is_all(terms[0].this) and not self._rows.source.find("all"):
            return [sort_term(terms[0], output.value) for output in self._outputs]
        found = []
        for term in terms:
            position, read_before = ordinal(term.this, len(self._outputs), "ORDER BY"), len(self._scope.used)
            if position is None:
                value = translate_expression(term.this, replace(self._scope, windows=None, alias=self._order_alias))
            else:
                value = self._outputs[position].value
            if self._clauses.get("distinct"):
                selected = {output.value.sql for output in self._outputs}
                others = [f for f in self._scope.used[read_before:] if f.value.sql not in selected]
                if others or (self._grouping and value.sql not in selected):
                    raise SqlError("with SELECT DISTINCT, ORDER BY can use only what is selected")
            found.append(sort_term(term, value))
        return found

    def relation(self) -> Relation:
        source = self._rows.source.sql
        if where := self._clauses.get("where"):
            source += f" WHERE {condition(where.this, self._rows, 'WHERE')}"
        self._add_outputs()
        having, qualify = self._clauses.get("having"), self._clauses.get("qualify")
        having = having and condition(
            having.this, replace(self._scope, windows=None, alias=self._having_alias), "HAVING"
        )
        qualify = qualify and condition(qualify.this, replace(self._scope, alias=self._qualify_alias), "QUALIFY")
        if qualify and not self._windows.columns:
            raise SqlError("QUALIFY needs a window function")
        terms = self._sort_terms()
        if self._grouping:
            self._grouping.check(self._scope.used)
            source = self._grouping.sql(source) + (f" WHERE {having}" if having else "")
        windows = [listed(stage.items) for stage in (self._window_keys, self._windows) if stage.columns]
        source = extended(source, *windows, *self._later_stages) + (f" WHERE {qualify}" if qualify else "")
        return self._projection(source, terms)

    def _projection(self, source: str, terms: Sequence[SortTerm]) -> Relation:
        distinct = bool(self._clauses.get("distinct"))
        items: list[str] = []
        columns: dict[str, Value] = {}

        def project(value: Value) -> Value:
            column = self._names.column(value.type)
            if distinct:
                require_comparable(value.type, "DISTINCT")
            items.append(f"{without_negative_zero(value) if distinct else value} AS {column}")
            columns.setdefault(value.sql, column)
            return column

        fields = tuple(Field(output.name, project(output.value)) for output in self._outputs)
        order = tuple(replace(term, value=columns.get(term.value.sql) or project(term.value)) for term in terms)
        return Relation(f"SELECT {'DISTINCT ' * distinct}{listed(items)} FROM {source}", fields, order)


def _is_all(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column | exp.Var) and node.sql().lower() == "all"
