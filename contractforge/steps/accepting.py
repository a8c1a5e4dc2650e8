"""`--accept`: matching its names to bundles' rules, and finding the rules that a failed run could have accepted."""

from __future__ import annotations

import getpass
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.rule_names import choices, name_for_column
from contractforge.errors import UsageError, suggestion

_MOST_LISTED = 12


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run as a user id that has no name
        return f"uid {os.getuid()}"


def spellings(bundle: Bundle) -> dict[str, str]:
    """Each spelling of a rule (`rule`, `stem.rule`, `stem:rule`) to the rule's name, all in lower case."""
    stem, rules = bundle.stem.lower(), choices(bundle.ingestion)
    return {f"{prefix}{rule}": rule for prefix in (f"{stem}.", f"{stem}:", "") for rule in rules}


def narrowed_to(bundle: Bundle, context: RunContext) -> RunContext:
    """The context with `accept` narrowed to this bundle's rules."""
    known = spellings(bundle) if context.accept else {}
    own = tuple(dict.fromkeys(known[key] for name in context.accept if (key := name.strip().lower()) in known))
    return replace(context, accept=own, accepted_by=context.accepted_by if own else None)


def require_known(names: Iterable[str], bundles: Mapping[str, Bundle | None], option: str = "--accept") -> None:
    """Raise for a name that matches no rule. `bundles` maps each stem to its bundle, or to None if it is invalid."""
    known: set[str] = set()
    for name in names:
        known = known or {each for bundle in bundles.values() if bundle for each in spellings(bundle)}
        if name.strip().lower() not in known:
            raise UsageError(f"{option}: {_why_unknown(name.strip(), bundles)}")


def stem_named_in(name: str, stems: Iterable[str]) -> str | None:
    """The stem in `STEM:RULE` or `STEM.RULE`."""
    named = (stem for stem in stems if name.strip().lower().startswith((f"{stem.lower()}:", f"{stem.lower()}.")))
    return max(named, key=len, default=None)


def _why_unknown(name: str, bundles: Mapping[str, Bundle | None]) -> str:
    stem = stem_named_in(name, bundles)
    meant = {stem: bundles[stem]} if stem else bundles
    valid, invalid = [each for each in meant.values() if each], [each for each in meant if meant[each] is None]
    rule, rules = name[len(stem) + 1 :] if stem else name, [r for each in valid for r in choices(each.ingestion)]
    hint = suggestion(rule, rules if stem else (each for bundle in valid for each in spellings(bundle)))
    if invalid:
        return f"no valid bundle has the rule '{rule}', and the rules of {', '.join(invalid)} can't be read.{hint}"
    subject = f"{valid[0].stem} has no rule" if len(valid) == 1 else "no bundle here has the rule"
    return f"{subject} '{rule}'.{hint or _listed(dict.fromkeys(rules))}"


def _listed(rules: Collection[str]) -> str:
    return f" Choose from {', '.join(rules)}." if 0 < len(rules) <= _MOST_LISTED else ""


def acceptable(bundle: Bundle | None, result: Mapping[str, Any]) -> Sequence[str]:
    """The rules that stopped the step, if accepting them would let it go on. A check of keys can't be accepted."""
    stopped_by: Sequence[str] = result.get("stopped_by") or ()
    if not (bundle and stopped_by):
        return ()
    ingestion = bundle.ingestion
    key_checks = {name_for_column("not_null", name).lower() for name in ingestion.never_null_columns}
    can_pass = set(choices(ingestion)) - key_checks
    return stopped_by if can_pass.issuperset(map(str.lower, stopped_by)) else ()
