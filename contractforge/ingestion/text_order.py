"""Text sorts by its characters, so as a watermark or a sequence `10` would come before `9`."""

from __future__ import annotations

from sqlglot import exp

from contractforge.engines.base import Engine
from contractforge.errors import DataError
from contractforge.sql import build

_DAY_OR_MONTH_FIRST = "^[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}"


def require_sortable(engine: Engine, name: str, *texts: exp.Select) -> None:
    """Each of `texts` selects values of the column as `text`."""
    text = build.column("text")
    digits = build.call("length", build.call("regexp_extract", text, "^(-?[0-9]+)([.][0-9]+)?$", 1))
    width = build.call("nullif", digits, 0)
    totals = {
        "narrowest": build.call("min", width),
        "widest": build.call("max", width),
        "dates": build.count_where(build.operator(exp.RegexpLike, text, _DAY_OR_MONTH_FIRST)),
    }
    [found] = engine.fetch(build.select(totals, build.union_all(*texts)))
    if found["narrowest"] != found["widest"] or found["dates"]:
        kind = "dates" if found["dates"] else "numbers"
        raise DataError(
            f"{name} holds {kind} as text, which sort in the wrong order; give it a type with transform.cast"
        )
