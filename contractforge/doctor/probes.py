"""Probes: the temporary folders that checks write in a warehouse. Where they go, and how they are removed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from contractforge.context import new_id
from contractforge.contracts.names import INTERNAL_CATALOG
from contractforge.doctor.findings import Check, Finding
from contractforge.doctor.set_up import SetUp
from contractforge.errors import ContractForgeError
from contractforge.governance.local_catalog import ACCESS_TABLE
from contractforge.storage.locations import Location, Remote, remove_tree, shown_path

if TYPE_CHECKING:
    from contractforge.delta.store_client import StoreClient

AREA = "warehouse"
_CLEANING = Check(AREA, "deleting")


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def probe_place(folder: Location, seconds: float) -> Location:
    """A unique path for a probe in the folder or, if a local folder is missing, in its nearest existing parent."""
    name = f"_contractforge_doctor_{new_id()}"
    if isinstance(folder, Path):
        return _nearest_existing(folder) / name
    limit = f"{max(1, round(seconds))}s"
    return replace(folder, options={"timeout": limit, "connect_timeout": limit, **folder.options}) / name


def written_folders(set_up: SetUp, warehouse: Location) -> list[Location]:
    """The folder of each schema that runs write in. Without bundles, the warehouse itself."""
    schemas = [bundle.target.parts[:2] for bundle in set_up.loading] + [each.evidence_home for each in set_up.bundles]
    if set_up.options.for_access and any(bundle.access for bundle in set_up.bundles):
        schemas.append(ACCESS_TABLE.parts[:2])
    if set_up.loading and set_up.workspace.capabilities.runs_spark:
        schemas.append((INTERNAL_CATALOG, "scratch"))
    return [warehouse / "/".join(parts) for parts in dict.fromkeys(schemas)] or [warehouse]


def remove_probes(probes: Sequence[Location]) -> list[Finding]:
    """Remove the probes. Returns one failure if any of them remains."""
    left = {shown_path(probe): cause for probe in probes if (cause := _remove(probe))}
    message = f"a probe could not be removed: {next(iter(left.values()), '')}"
    remedy = f"delete {', '.join(left)} by hand, and let this user delete there, as loads do"
    return [_CLEANING.failed(message, remedy)] if left else []


def _remove(probe: Location) -> str | None:
    """Remove the probe. Returns the reason if that fails."""
    try:
        if isinstance(probe, Path):
            remove_tree(probe)
        else:
            with _role_client(probe) as client:
                client.delete(client.names()) if client else _remove_objects(probe)
        return (
            "it is still there"
            if (os.path.lexists(probe) if isinstance(probe, Path) else holds_objects(probe))
            else None
        )
    except ContractForgeError as error:
        return str(error)


@contextmanager
def _role_client(probe: Remote) -> Iterator[StoreClient | None]:
    """delta-rs's store client if the location names a role, which only delta-rs can assume. Otherwise None."""
    if not probe.has_a_role:
        yield None
        return
    from contractforge.delta.errors import delta_errors
    from contractforge.delta.store_client import StoreClient

    with delta_errors(shown_path(probe)):
        yield StoreClient(probe)


def holds_objects(probe: Remote) -> bool:
    with _role_client(probe) as client:
        return bool(client.names() if client else probe.objects())


def _remove_objects(probe: Remote) -> None:
    if objects := probe.objects():
        probe.delete(objects)
    if probe.cloud == "adls":  # with a hierarchical namespace, a folder outlives its files
        inner = {str(up) for each in objects for up in Path(each.key.removeprefix(f"{probe.key}/")).parents[:-1]}
        for folder in (*(probe / name for name in sorted(inner, key=len, reverse=True)), probe):
            with suppress(ContractForgeError):
                probe.delete([folder])
