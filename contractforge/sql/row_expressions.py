"""What an expression over one row may not contain, and how to say so."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.sql.tables import ROW_GENERATORS

AGGREGATES = frozenset(
    """any any_value approx_count_distinct approx_percentile array_agg avg bit_and bit_or bit_xor bitmap_construct_agg
    bitmap_or_agg bool_and bool_or collect_list collect_set corr count count_if count_min_sketch covar_pop covar_samp
    every first first_value histogram_numeric hll_sketch_agg hll_union_agg kurtosis last last_value listagg max max_by
    mean median min min_by mode percentile percentile_approx percentile_cont percentile_disc regr_avgx regr_avgy
    regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy skewness some std stddev stddev_pop
    stddev_samp string_agg sum try_avg try_sum var_pop var_samp variance""".split()  # noqa: SIM905
)
WINDOW_FUNCTIONS = frozenset(
    ("cume_dist", "dense_rank", "lag", "lead", "nth_value", "ntile", "percent_rank", "rank", "row_number")
)
_CALL_MODIFIERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)


def _has_over(call: exp.Expr) -> bool:
    while isinstance(call.parent, _CALL_MODIFIERS) and call.arg_key == "this":
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def row_faults(tree: exp.Expr) -> Iterator[str]:
    for call in tree.find_all(exp.Anonymous, exp.Any):
        name = call.name.lower() if isinstance(call, exp.Anonymous) else "any"
        if isinstance(call.parent, exp.Predicate) and isinstance(call, exp.Any) and call.arg_key == "expression":
            continue  # as in LIKE ANY (...)
        if name in ROW_GENERATORS:
            yield f"{name} changes the number of rows, which an expression may not; use a sql source"
        elif name in AGGREGATES and not _has_over(call):
            yield (
                f"{name} is an aggregate, and this expression is computed for each row. "
                f"For a value over all the rows read, write {name}(...) OVER (); to group rows, use a sql source"
            )
        elif name in WINDOW_FUNCTIONS and not _has_over(call):
            yield f"{name} is a window function, and needs OVER (...)"
