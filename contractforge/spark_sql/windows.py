"""The OVER clause."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import DATE, DATETIME_KINDS, INT, INTEGER_KINDS, NUMBER_KINDS

from .comparison import require_comparable
from .intervals import read_interval
from .refusal import refuse
from .registry import FUNCTIONS, Role
from .scope import Scope, SortTerm
from .values import Value, listed


def sort_term(node: exp.Expr, value: Value) -> SortTerm:
    require_comparable(value.type, "ORDER BY")
    return SortTerm(value, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def _distance(node: exp.Expr, key: Value | None, translate: Callable[[exp.Expr], Value]) -> str:
    """A frame's offset: a number of rows, or with `key` a range of the sort key."""
    if key and key.type.kind in DATETIME_KINDS:
        interval = read_interval(node, translate)
        if interval and (interval.in_months or interval.whole_days or key.type != DATE):
            return interval.sql
    distance = translate(node)
    if distance.type == INT and isinstance(distance.literal, int) and distance.literal >= 0:
        if key is None or key.type.kind in NUMBER_KINDS:
            return (
                str(distance.literal) if key is None or key.type.kind not in INTEGER_KINDS else f"{distance}::HUGEINT"
            )
        if key.type == DATE:
            return f"to_days({distance.literal})"
    raise refuse("a window frame whose bound is not a whole number or an INTERVAL that suits its ORDER BY")


def _frame(spec: exp.Expr, order: list[SortTerm], translate: Callable[[exp.Expr], Value]) -> str:
    kind = spec.text("kind").upper()
    if kind not in ("ROWS", "RANGE"):
        raise SqlError("a window frame is in ROWS or a RANGE")
    bounds = []
    for end in ("start", "end"):
        bound, side = spec.args.get(end) or "CURRENT ROW", spec.text(f"{end}_side").upper()
        if isinstance(bound, exp.Expr):
            if kind == "RANGE" and len(order) != 1:
                raise SqlError("a RANGE frame with a distance needs exactly one ORDER BY term")
            bound = _distance(bound, order[0].value if kind == "RANGE" else None, translate)
        elif bound not in ("UNBOUNDED", "CURRENT ROW"):
            raise refuse("this window frame")
        if side not in (("",) if bound == "CURRENT ROW" else ("PRECEDING", "FOLLOWING")):
            raise SqlError("a window frame's bound must be PRECEDING, FOLLOWING or CURRENT ROW")
        bounds.append(f"{bound} {side}".strip())
    if bounds[0] == "UNBOUNDED FOLLOWING" or bounds[1] == "UNBOUNDED PRECEDING":
        raise SqlError("a window frame can't start after its end")
    return f"{kind} BETWEEN {bounds[0]} AND {bounds[1]}"


def _definition(window: exp.Expr, scope: Scope) -> exp.Expr:
    seen = set()
    while name := window.text("alias").lower():
        if name not in scope.named_windows or name in seen:
            raise SqlError(f"unknown window '{name}'")
        if any(window.args.get(part) for part in ("partition_by", "order", "spec")):
            raise SqlError(f"the window '{name}' can't be extended")
        seen.add(name)
        window = scope.named_windows[name]
    return window


def over_clause(node: exp.Window, function: str, scope: Scope, translate: Callable[[exp.Expr, Scope], Value]) -> str:
    window = _definition(node, scope)

    def key(term: exp.Expr) -> Value:
        value = translate(term, scope)
        require_comparable(value.type, "an OVER clause")
        if scope.window_keys is None or value.sql.isidentifier():
            return value
        return Value(scope.window_keys.add(value.sql), value.type)

    partition = [key(term) for term in window.args.get("partition_by") or ()]
    terms = window.args["order"].expressions if window.args.get("order") else ()
    order = [sort_term(term, key(term.this)) for term in terms]
    if not order and FUNCTIONS[function].role is Role.WINDOW:
        raise SqlError(f"{function} needs an ORDER BY in its OVER clause")
    clauses = [f"PARTITION BY {listed(partition)}"] if partition else []
    if order:
        clauses.append(f"ORDER BY {listed(map(str, order))}")
    if spec := window.args.get("spec"):
        clauses.append(_frame(spec, order, lambda bound: translate(bound, scope)))
    return f" OVER ({' '.join(clauses)})"
