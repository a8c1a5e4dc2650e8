"""The parts of `filter_expression` that the names of a file's folders decide."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.placeholders import Resolve, parse_filled
from contractforge.sql.dialect import parse_expression

_DIFFER_BY_ROW = frozenset(
    """rand randn random randstr uniform uuid shuffle monotonically_increasing_id spark_partition_id input_file_name
    input_file_block_start input_file_block_length reflect java_method try_reflect""".split()  # noqa: SIM905
)


def folder_conditions(ingestion: Ingestion, resolve: Resolve) -> list[exp.Expr]:
    """The filter's conjuncts that name only unaltered folder columns, under their mapped names."""
    names = {name.lower() for name in unaltered(ingestion, ingestion.source.read.folder_columns).values()}
    if not (names and ingestion.filter_expression) or sees_other_rows(ingestion):
        return []
    conjuncts = _conjuncts(parse_filled(ingestion.filter_expression, parse_expression, resolve))
    return [each for each in conjuncts if _is_decided_by(each, names)]


def sees_other_rows(ingestion: Ingestion) -> bool:
    """Whether a window function runs up to the filter, so that the rows which it drops count too."""
    shaped = [column.expression for column in ingestion.reshaping[1].columns.values()] if ingestion.reshaping else []
    texts = filter(None, (*shaped, *ingestion.transform.derive.values(), ingestion.filter_expression))
    return any(parse_filled(text, parse_expression).find(exp.Window) for text in texts)


def _conjuncts(tree: exp.Expr) -> Iterator[exp.Expr]:
    tree = tree.unnest()
    if isinstance(tree, exp.And):
        for part in tree.flatten():
            yield from _conjuncts(part)
    else:
        yield tree


def _is_decided_by(condition: exp.Expr, names: set[str]) -> bool:
    used = set(map(str.lower, columns_in(condition)))
    calls = {(f.name if isinstance(f, exp.Anonymous) else f.key).lower() for f in condition.find_all(exp.Func)}
    return bool(used) and used <= names and calls.isdisjoint(_DIFFER_BY_ROW) and not condition.find(exp.Query)
