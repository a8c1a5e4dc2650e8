"""Rewrites an expression over a query's result as one over the table that the query reads.

If a result's slice is such an expression, and every window function stays inside it, then running the query on a
slice of the table gives exactly that slice of the result. Grouping needs no check of its own: valid SQL can give a
column without an aggregate only if the group determines it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence, Set

from sqlglot import exp

from contractforge.sql import build
from contractforge.sql.dialect import spark_sql
from contractforge.sql.slice_path import Level
from contractforge.sql.types import DATE


def is_traced(value: exp.Expr) -> bool:
    """Whether every column in the expression was traced back to the table."""
    return not any(node.meta_get("is_foreign") for node in value.walk())


def _foreign(column: exp.Column) -> exp.Expr:
    unknown = exp.Var(this=spark_sql(column))
    unknown.meta["is_foreign"] = True
    return unknown


def _names(column: exp.Column) -> list[str]:
    return [part.name.lower() for part in column.parts]


def _with_fields(value: exp.Expr, fields: Sequence[str]) -> exp.Expr:
    for name in fields:
        value = exp.Dot(this=value, expression=exp.to_identifier(name))
    return value


def over_one_table(value: exp.Expr) -> exp.Expr:
    """An expression without table aliases, in the form that `Lineage` gives: `a.b` is a field of `a`."""

    def rewritten(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        name, *fields = _names(node)
        return _with_fields(exp.column(name), fields)

    return value.transform(rewritten)


def comparable_form(value: exp.Expr) -> exp.Expr:
    """The expression without brackets, letter case and synonyms of a cast. Only for `==`, never for running."""
    holder = exp.Tuple(expressions=[value.copy()])
    for node in reversed(list(holder.walk())):
        if isinstance(node, exp.Paren):
            node.replace(node.this)
        elif isinstance(node, exp.Identifier):
            node.replace(build.identifier(node.name.lower()))
        elif isinstance(node, exp.Anonymous):
            node.set("this", name := node.name.lower())
            if name in ("date", "to_date") and len(node.expressions) == 1:
                node.replace(build.cast(node.expressions[0], DATE))
    found: exp.Expr = holder.expressions[0].pop()
    return found


def _is_made_of(value: exp.Expr, parts: Set[exp.Expr]) -> bool:
    if value in parts:
        return True
    return not isinstance(value, exp.Column) and all(_is_made_of(child, parts) for child in value.iter_expressions())


class Lineage:
    """`columns` are the names that the table is known to have, in lower case. It may have more."""

    def __init__(self, levels: Sequence[Level], columns: Collection[str]) -> None:
        *lower, self._level = levels
        self._columns = columns
        self._below = Lineage(lower, columns) if lower else None
        self._select, source = self._level.select, self._level.source
        self._alias = source.alias_or_name.lower() if source else ""
        self._joins: list[exp.Join] = self._select.args.get("joins") or []
        clauses = [self._select.args.get("from_"), *self._joins]
        sources = [clause.this for clause in clauses if clause] + (self._select.args.get("laterals") or [])
        self._other_aliases = {each.alias_or_name.lower() for each in sources if each is not source}

    def output(self, name: str) -> exp.Expr | None:
        """An output column as an expression over the table. None if the SELECT isn't known to have the column."""
        outputs = self._select.selects
        for index, output in enumerate(outputs):
            if isinstance(output, exp.Alias | exp.Column | exp.Dot) and output.output_name.lower() == name:
                return self._origin(output.unalias(), index)
        for output in (output for output in outputs if output.is_star):
            star = output if isinstance(output, exp.Star) else output.find(exp.Star)
            if star is None or name in (each.name.lower() for each in star.args.get("except_") or ()):
                continue
            qualifier = _names(output)[:-1] if isinstance(output, exp.Column) else []
            if isinstance(output, exp.Star | exp.Column) and (found := self._column([*qualifier, name], 0)):
                return found
        return None

    def window_outside(self, slices: Sequence[exp.Expr]) -> exp.Window | None:
        """A window function, here or below, whose partitions may span the slices that these expressions name."""
        if self._below and (found := self._below.window_outside(slices)):
            return found
        for window in self._select.find_all(exp.Window):
            if window.parent_select is self._select and window.arg_key != "windows":
                terms = {comparable_form(self._origin(term)) for term in self._partition_of(window)}
                if not all(_is_made_of(comparable_form(value), terms) for value in slices):
                    return window
        return None

    def _partition_of(self, window: exp.Window) -> list[exp.Expr]:
        named = {each.name.lower(): each for each in self._select.args.get("windows") or ()}
        while not window.args.get("partition_by") and window.alias.lower() in named:
            window = named.pop(window.alias.lower())
        return window.args.get("partition_by") or []

    def _origin(self, value: exp.Expr, aliases: int | None = None, *, through_joins: bool = True) -> exp.Expr:
        """`value` as an expression over the table. It may use the SELECT's first `aliases` outputs, or all if None."""

        def traced(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column):
                return node
            found = self._column(_names(node), aliases, through_joins=through_joins) or _foreign(node)
            needs_brackets = node.parent and isinstance(found, exp.Binary | exp.Unary | exp.Predicate)
            return exp.Paren(this=found) if needs_brackets and not isinstance(found, exp.Dot | exp.Paren) else found

        return value.transform(traced)

    def _column(self, parts: list[str], aliases: int | None, *, through_joins: bool = True) -> exp.Expr | None:
        at = next((i for i, part in enumerate(parts[:-1]) if part in (self._alias, *self._other_aliases)), None)
        qualifier = None if at is None else parts[at]
        name, *fields = parts if at is None else parts[at + 1 :]
        found = self._from_below(name) if qualifier in (None, self._alias) else None
        if found is None and qualifier is None:
            for index, output in enumerate(self._select.selects[:aliases]):
                if isinstance(output, exp.Alias) and output.alias.lower() == name:
                    found = self._origin(output.this, index, through_joins=through_joins)
                    if self._other_aliases:  # another table's column of this name would come before the alias
                        found.meta["is_joined"] = True
        if found is None and through_joins and (found := self._joined_to(qualifier, name)):
            found.meta["is_joined"] = True
        return None if found is None else _with_fields(found, fields)

    def _from_below(self, name: str) -> exp.Expr | None:
        if self._below is None:
            return exp.column(name) if name in self._columns else None
        if not (renamed := [each.lower() for each in self._level.renamed]):
            return self._below.output(name)
        outputs = self._below._select.selects
        if name not in renamed or len(outputs) != len(renamed) or any(output.is_star for output in outputs):
            return None
        return self._below._origin(outputs[index := renamed.index(name)].unalias(), index)

    def _joined_to(self, qualifier: str | None, name: str) -> exp.Expr | None:
        """The table's value that an inner join makes equal to this column of another table."""
        inner = [join for join in self._joins if not join.side and join.kind not in ("SEMI", "ANTI")]
        for join in inner:
            is_using = name in (each.name.lower() for each in join.args.get("using") or ())
            pair = {self._select.args["from_"].this.alias_or_name.lower(), join.this.alias_or_name.lower()}
            if is_using and pair == {self._alias, qualifier}:
                return self._from_below(name)
        where = self._select.args.get("where")
        for condition in (where.this if where else None, *(join.args.get("on") for join in inner)):
            for column, value in _equalities(condition):
                *table, own = _names(column)
                if own == name and (table[-1:] == [qualifier] or not (table and qualifier)):
                    found = self._origin(value, 0, through_joins=False)
                    if is_traced(found) and found.find(exp.Column):
                        return found
        return None


def _equalities(condition: exp.Expr | None) -> Iterator[tuple[exp.Column, exp.Expr]]:
    """Each column that the condition requires to equal a value, with that value."""
    condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
    if isinstance(condition, exp.And):
        for term in condition.flatten():
            yield from _equalities(term)
    elif isinstance(condition, exp.EQ):
        left, right = condition.this, condition.expression
        yield from ((one, other) for one, other in ((left, right), (right, left)) if isinstance(one, exp.Column))


def comes_through_a_join(value: exp.Expr) -> bool:
    """Whether the expression was traced through a join, so that only the result's rows can confirm their slice."""
    return any(node.meta_get("is_joined") for node in value.walk())
