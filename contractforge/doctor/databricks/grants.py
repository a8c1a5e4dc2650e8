"""What the signed-in principal holds in Unity Catalog: by grants, its groups' grants, inheritance and ownership."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from databricks.sdk import WorkspaceClient
from databricks.sdk.service import catalog

from contractforge.backends.databricks.api import UNITY_CATALOG
from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.contracts.access import ALL_PRIVILEGES, normal_principal, normal_privilege
from contractforge.doctor.databricks.needs import Securable
from contractforge.errors import PrivilegeError, TransientError
from contractforge.sql import statements

_Info = catalog.CatalogInfo | catalog.SchemaInfo | catalog.TableInfo | catalog.VolumeInfo | catalog.FunctionInfo
_DESCRIBE: dict[str, Callable[[WorkspaceClient, str], _Info]] = {
    "CATALOG": lambda client, name: client.catalogs.get(name),
    "SCHEMA": lambda client, name: client.schemas.get(name),
    "TABLE": lambda client, name: client.tables.get(name),
    "VOLUME": lambda client, name: client.volumes.read(name),
    "FUNCTION": lambda client, name: client.functions.get(name),
}
_ON_TABLES = ("SELECT", "MODIFY")
"""Owning a catalog or a schema doesn't give these privileges on other owners' tables in it."""


class UnknownError(TransientError):
    """Databricks doesn't say whether the principal holds a privilege."""


@dataclass(frozen=True)
class _Described:
    exists: bool
    owner: str | None = None
    """None where the principal may not see the object."""


class Grants:
    def __init__(self, warehouse: SqlWarehouse, can_query: bool) -> None:
        self._warehouse, self._can_query, self._api = warehouse, can_query, warehouse.api
        self._described = cache(self._describe)
        self._assignments = cache(self._list_assignments)
        self.is_member = cache(self._is_member)

    def _describe(self, securable: Securable) -> _Described:
        try:
            found = self._api.find(lambda client: _DESCRIBE[securable.kind](client, securable.name))
        except PrivilegeError:
            return _Described(exists=True)
        return _Described(True, found.owner or "") if found else _Described(exists=False)

    def exists(self, securable: Securable) -> bool:
        return self._described(securable).exists

    def _is_member(self, principal: str) -> bool:
        """Whether this names the signed-in principal, or a group that it is in, also through other groups."""
        if normal_principal(principal) in self._api.identities:
            return True
        if not principal or "@" in principal:
            return False
        if not self._can_query:
            raise UnknownError(f"only the SQL warehouse can tell whether this principal is in the group {principal}")
        [row] = self._warehouse.run(f"SELECT is_account_group_member({statements.text(principal)}) AS is_in").rows
        return bool(row["is_in"])

    def _list_assignments(self, securable: Securable, principal: str | None) -> list[tuple[str, str]] | None:
        """Pairs of grantee and privilege, including inherited grants. None if the listing is refused."""
        path = f"{UNITY_CATALOG}/effective-permissions/{securable.kind.lower()}/{quote(securable.name)}"
        with suppress(PrivilegeError):
            return [
                (assignment.get("principal", ""), normal_privilege(each.get("privilege", "")))
                for assignment in self._api.pages(path, "privilege_assignments", principal=principal)
                for each in assignment.get("privileges", ())
            ]
        return None

    def _holds(self, securable: Securable, privilege: str) -> bool:
        """Direct grants are checked first, since a test of group membership may take a SQL statement."""
        enough = {privilege} if privilege == "MANAGE" else {privilege, ALL_PRIVILEGES}
        own = self._assignments(securable, self._api.principal)
        if any(held in enough for _, held in own or ()):
            return True
        owned = [*securable.parents, securable] if privilege == "MANAGE" else [securable]
        if securable.kind in ("CATALOG", "SCHEMA") and privilege in _ON_TABLES:
            owned = []
        # The documentation doesn't say that a principal's own listing has its groups' grants.
        others = self._assignments(securable, None)
        holders = [self._described(each).owner for each in owned] + [who for who, it in others or () if it in enough]
        if any(holder and self.is_member(holder) for holder in holders):
            return True
        if own is None and others is None and self._described(securable).owner is not None:
            raise UnknownError("Databricks doesn't show this principal its own grants here")
        return False

    def lacking(self, securable: Securable, privileges: Collection[str]) -> list[str]:
        return [privilege for privilege in privileges if not self._holds(securable, privilege)]
