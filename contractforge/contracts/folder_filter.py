"""Partition pruning: the columns and the filter conditions that can be computed from folder names alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.column_origins import selected
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.placeholders import Resolve, parse_filled
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import parse_type

_NONDETERMINISTIC = frozenset(
    """rand randn random randstr uniform uuid shuffle monotonically_increasing_id spark_partition_id input_file_name
    input_file_block_start input_file_block_length reflect java_method try_reflect""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class FolderRecipe:
    """The contract's transforms that need only folder columns. The names that it computes are in lower case."""

    origins: Mapping[str, str]
    """Mapped name to the name in `folder_columns`."""
    steps: Sequence[tuple[str, exp.Expr]]
    """The casts and derived columns, in the order in which a load computes them."""
    names: Collection[str]
    """The columns whose values after `steps` are final, so that a filter on them may skip files."""


def folder_recipe(ingestion: Ingestion, resolve: Resolve) -> FolderRecipe:
    transform = ingestion.transform
    shaped = set(map(str.lower, ingestion.reshaping[1].made if ingestion.reshaping else ()))
    mapped = selected(ingestion, ingestion.source.read.folder_columns).items()
    origins = {new.lower(): old for old, new in mapped if new.lower() not in shaped}
    steps = [
        (name.lower(), build.cast(build.column(name), parse_type(to)))
        for name, to in transform.cast.items()
        if name.lower() in origins
    ]
    names = set(origins).difference(map(str.lower, transform.standardize))
    for name, text in transform.derive.items() if names else ():
        if _depends_only_on(value := parse_filled(text, parse_expression, resolve), names):
            steps.append((name.lower(), value))
            names.add(name.lower())
        else:
            names.discard(name.lower())
    return FolderRecipe(origins, steps, names.difference(map(str.lower, transform.composite_keys)))


def folder_conditions(ingestion: Ingestion, resolve: Resolve) -> list[exp.Expr]:
    """The filter's conjuncts that name only columns of the `folder_recipe`."""
    if not (ingestion.source.read.folder_columns and ingestion.filter_expression) or sees_other_rows(ingestion):
        return []
    names = folder_recipe(ingestion, resolve).names
    conjuncts = _conjuncts(parse_filled(ingestion.filter_expression, parse_expression, resolve))
    return [each for each in conjuncts if _depends_only_on(each, names)]


def sees_other_rows(ingestion: Ingestion) -> bool:
    """Whether the filter or an earlier expression has a window function. Skipping files would change its result."""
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


def _depends_only_on(value: exp.Expr, names: Collection[str]) -> bool:
    used = set(map(str.lower, columns_in(value)))
    calls = {(f.name if isinstance(f, exp.Anonymous) else f.key).lower() for f in value.find_all(exp.Func)}
    sees_more = value.find(exp.Query, exp.Window, exp.Star)
    return bool(used) and used.issubset(names) and calls.isdisjoint(_NONDETERMINISTIC) and not sees_more
