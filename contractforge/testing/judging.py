"""Whether a load did what its test expects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from textwrap import indent

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.rule_names import rule_names
from contractforge.errors import ContractForgeError, QualityError
from contractforge.plurals import counted
from contractforge.results import IngestResult
from contractforge.testing.model import Expect


def is_as_expected(expect: Expect, error: ContractForgeError | None) -> bool:
    """Whether the load ended in the expected way, so that its rows and counts are worth comparing."""
    return expect.is_failure == (error is not None)


def faults(
    expect: Expect, ingestion: Ingestion, result: IngestResult | None, error: ContractForgeError | None
) -> Iterator[str]:
    if error:
        yield from _failure_faults(expect, ingestion, error)
    elif expect.is_failure:
        yield f"expected the load to fail {_reason(expect)}, and it succeeded"
    if result is None or not is_as_expected(expect, error):
        return
    for name, count in expect.counts.items():
        if (found := result[f"rows_{name}"]) != count:
            yield f"{name} is {found:,}, expected {count:,}"
    broken = _broken(result)
    for rule, count in expect.breaks.items():
        if (found := sum(n for name, n in broken.items() if _chooses(rule, name, ingestion))) != count:
            yield f"{rule} is broken {counted(found, 'time')}, expected {count:,}"


def notes(result: IngestResult | None, error: ContractForgeError | None) -> Iterator[str]:
    if result and not error:
        yield f"the load: {result.summary()}"
        if broken := _broken(result):
            yield f"broken rules: {', '.join(f'{name} ({count:,})' for name, count in broken.items())}"
    yield from (f"warning: {warning}" for warning in (result.warnings if result else ()))


def _failure_faults(expect: Expect, ingestion: Ingestion, error: ContractForgeError) -> Iterator[str]:
    stopping = error.rules if isinstance(error, QualityError) else ()
    has_rules = all(any(_chooses(rule, name, ingestion) for name in stopping) for rule in expect.fails)
    if not expect.is_failure:
        yield f"the load failed:\n{indent(str(error), '  ')}"
    elif not (has_rules and (expect.error or "").lower() in str(error).lower()):
        yield f"expected the load to fail {_reason(expect)}, and it failed otherwise:\n{indent(str(error), '  ')}"


def _reason(expect: Expect) -> str:
    reasons = [f"on {' and '.join(expect.fails)}"] * bool(expect.fails)
    return " ".join([*reasons, *[f"with '{expect.error}'"] * bool(expect.error)])


def _chooses(written: str, result: str, ingestion: Ingestion) -> bool:
    """Whether `written` names the rule's key or its result. A key column's implicit check counts as `not_null`."""
    written, result = written.lower(), result.lower()
    keys = [rule.key for rule in rule_names(ingestion) if rule.name.lower() == result]
    return written in (result, *(keys or ["not_null"] * result.endswith("_not_null")))


def _broken(result: IngestResult) -> Counter[str]:
    counts = Counter[str]()
    for row in result.records.get("quality", ()):
        counts[row["rule_name"]] += row["failed_count"]
    return +counts
