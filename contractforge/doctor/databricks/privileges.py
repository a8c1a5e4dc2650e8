"""Compares the needed privileges with the principal's grants. There is one finding for each securable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from contractforge.doctor.databricks.grants import Grants, UnknownError
from contractforge.doctor.databricks.needs import Need, Securable
from contractforge.doctor.findings import Check, Finding, Status
from contractforge.sql import statements

AREA = "privileges"
TRY_AGAIN = "run this again once Databricks answers"
_USE = {"CATALOG": "USE CATALOG", "SCHEMA": "USE SCHEMA"}


@dataclass
class _Wanted:
    privileges: dict[str, str | None] = field(default_factory=dict)
    """Privilege to what is lost without it, or None if it is required."""
    needs: list[Need] = field(default_factory=list)
    inside: list[Need] = field(default_factory=list)
    """For a schema: the needs on its tables, volumes and functions."""

    def add(self, privileges: Iterable[str], or_else: str | None) -> None:
        for privilege in privileges:
            self.privileges[privilege] = or_else and self.privileges.get(privilege, or_else)


class Audit:
    def __init__(self, grants: Grants, principal: str, creates_schemas: bool) -> None:
        self._grants, self._grantee, self._creates_schemas = grants, statements.name(principal), creates_schemas

    def findings(self, needs: Iterable[Need]) -> Iterator[Finding]:
        """A catalog comes before its schemas, and a schema before what is in it."""
        wanted: dict[Securable, _Wanted] = defaultdict(_Wanted)
        for need in needs:
            for parent in need.on.parents:
                wanted[parent].add([_USE[parent.kind]], need.or_else)
            wanted[need.on].add([_USE[need.on.kind]] if need.on.kind in _USE else [], need.or_else)
            wanted[need.on].needs.append(need)
            for schema in need.on.parents[1:]:
                wanted[schema].inside.append(need)
        closed: dict[Securable, Finding | None] = {}
        """Catalog or schema whose contents can't be checked, to the finding that says why. None if it may be absent."""
        for securable in sorted(wanted, key=lambda each: (each.parts, each.kind)):
            check = Check(AREA, str(securable))
            if blockers := [closed[parent] for parent in securable.parents if parent in closed]:
                yield from [check.skipped(blockers[0])] if blockers[0] else []
                continue
            try:
                finding, is_open = self._examine(check, securable, wanted[securable])
            except UnknownError as error:
                finding, is_open = check.not_checked(str(error)), True
            except Exception as error:
                finding, is_open = check.raised(error, TRY_AGAIN), False
            if not is_open:
                closed[securable] = None if finding and finding.status is Status.OK else finding
            yield from [finding] if finding else []

    def _examine(self, check: Check, securable: Securable, wanted: _Wanted) -> tuple[Finding | None, bool]:
        """The finding, and whether what is in the securable can be checked."""
        if not self._grants.exists(securable):
            return self._absent(check, securable, wanted), False
        is_open = securable.kind not in _USE or not self._grants.lacking(securable, [_USE[securable.kind]])
        for need in wanted.needs:
            if not (is_open and self._is_replaced(need)):
                wanted.add(need.privileges, need.or_else)
        for need in wanted.inside if is_open else ():
            if need.if_absent and not self._grants.exists(need.on):
                wanted.add(need.if_absent, need.or_else)
        if not (lacking := self._grants.lacking(securable, wanted.privileges)):
            return check.ok(", ".join(wanted.privileges)), is_open
        finding = check.failed(f"lacks {', '.join(lacking)}", self._grant(securable, lacking))
        return _softened(finding, [wanted.privileges[privilege] for privilege in lacking]), is_open

    def _is_replaced(self, need: Need) -> bool:
        def is_met(other: Need) -> bool:
            exists = self._grants.exists(other.on)
            return not self._grants.lacking(other.on, other.privileges) if exists else other.if_absent == ()

        return bool(need.instead and self._grants.lacking(need.on, need.privileges)) and all(map(is_met, need.instead))

    def _absent(self, check: Check, securable: Securable, wanted: _Wanted) -> Finding | None:
        if securable.kind == "SCHEMA":
            return self._absent_schema(check, securable, wanted)
        if securable.kind == "CATALOG":
            remedy = "create it and bind it to the workspace, or map it under catalogs in the environment"
            return _softened(check.failed("doesn't exist in this workspace", remedy), wanted.privileges.values())
        if not (required := [each for need in wanted.needs if need.if_absent is None for each in need.privileges]):
            return None  # its schema's finding covers it
        grant = self._grant(securable, required)
        if securable.kind == "VOLUME":
            return check.failed("doesn't exist", f"CREATE {securable.sql};\n{grant}")
        return check.failed("doesn't exist, and the project doesn't create it", "create it, or correct its name")

    def _absent_schema(self, check: Check, schema: Securable, wanted: _Wanted) -> Finding:
        for need in wanted.needs:
            wanted.add(need.privileges, need.or_else)
        for need in wanted.inside:
            wanted.add(need.if_absent or (), need.or_else)
        must_exist = any(need.if_absent is None for need in wanted.inside)
        if not must_exist and len(wanted.privileges) == 1:
            return check.ok("doesn't exist yet, and this principal needs nothing in it until it does")
        if self._creates_schemas and not must_exist and not self._grants.lacking(schema.parents[0], ["CREATE SCHEMA"]):
            return check.ok("doesn't exist yet, and the first load may create it")
        return check.failed("doesn't exist", f"CREATE {schema.sql};\n{self._grant(schema, wanted.privileges)}")

    def _grant(self, securable: Securable, privileges: Iterable[str]) -> str:
        return f"GRANT {', '.join(dict.fromkeys(privileges))} ON {securable.sql} TO {self._grantee};"


def _softened(failure: Finding, losses: Iterable[str | None]) -> Finding:
    """Turn the failure into a warning if every missing privilege is optional."""
    if None in (distinct := list(dict.fromkeys(losses))):
        return failure
    return replace(failure, status=Status.WARNING, message=f"{failure.message}, so {' and '.join(map(str, distinct))}")
