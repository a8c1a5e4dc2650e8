"""Checks that a warehouse folder, local or in an object store, is writable and supports atomic commits."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from contractforge.contracts.names import TableName
from contractforge.doctor.deadline import within
from contractforge.doctor.findings import Check, Finding, Status, listed
from contractforge.doctor.probes import AREA, holds_objects, probe_place, remove_probes, written_folders
from contractforge.doctor.set_up import SetUp
from contractforge.governance.local_catalog import ACCESS_TABLE
from contractforge.sql.types import parse_schema
from contractforge.storage.locations import Location, Remote
from contractforge.storage.mirror import is_reachable_without_the_sdk

_WRITING, _CONDITIONAL = Check(AREA, "writing"), Check(AREA, "conditional writes")
_TABLE = Check(AREA, "a Delta table")
_REFUSED_TWICE = "a second create of the same name is refused"
_DISK_REMEDY = "choose another warehouse, or let this user write there"
_STORE_REMEDY = (
    "check the warehouse's URL and storage_options (endpoint, region, credentials), and that the credentials may "
    "list, read, write and delete there"
)
_LOCKED = "commits go through a lock table, in which a probe would leave a row"
_ATOMIC_PUT_REMEDY = (
    "use a store, or a version of it, that honours If-None-Match on PUT, and no proxy that drops that header"
)


def check_folder(set_up: SetUp, folder: Location) -> Iterator[Finding]:
    if set_up.loader is None and not set_up.workspace.settings.warehouse:
        yield _WRITING.not_checked("the default warehouse is a folder in each project, and there is no project")
        return
    seconds, schemas = set_up.options.timeout_seconds, written_folders(set_up, folder)
    probes = [probe_place(schema, seconds) for schema in schemas]
    on_disk = [probe for probe in probes if isinstance(probe, Path)]
    in_a_store = [probe for probe in probes if isinstance(probe, Remote)]
    try:  # before anything is written, since a store that doesn't answer can't be cleaned either
        for probe in in_a_store:
            within(seconds, partial(holds_objects, probe))
    except Exception as error:
        yield from _after_failed_writing(_WRITING.raised(error, _STORE_REMEDY))
        return
    found: list[Finding] = []
    try:
        found += _check_disk(set_up, folder, on_disk) if isinstance(folder, Path) else _check_store(set_up, in_a_store)
    finally:
        found += remove_probes(probes)
    yield from found
    yield from (Check(AREA, "several writers").warning(caution) for caution in set_up.workspace.cautions)


def _after_failed_writing(writing: Finding) -> list[Finding]:
    return [writing, _CONDITIONAL.skipped(writing), _TABLE.skipped(writing)]


def _unwritable_folders(set_up: SetUp, warehouse: Path) -> list[str]:
    """The folders and Delta logs of existing tables that runs must write and this user can't."""
    tables = [warehouse.joinpath(*bundle.target.parts) for bundle in set_up.loading]
    for home in dict.fromkeys(bundle.evidence_home for bundle in set_up.bundles):
        tables += sorted(warehouse.joinpath(*home).glob("ctrl_*/"))
    tables += [warehouse.joinpath(*ACCESS_TABLE.parts)] if set_up.options.for_access else []
    folders = [each for table in tables for each in (table, table / "_delta_log") if os.path.lexists(each)]
    return [str(each) for each in folders if not (each.is_dir() and os.access(each, os.W_OK | os.X_OK))]


def _check_disk(set_up: SetUp, folder: Path, probes: Sequence[Path]) -> list[Finding]:
    probe, schema = probes[0], Path(str(written_folders(set_up, folder)[0]))

    def write() -> Finding | str:
        for each in probes:
            try:
                each.mkdir()
                (each / "first").write_bytes(b"first")
            except OSError as error:
                return _WRITING.failed(f"this user can't write in {each.parent}: {error.strerror}", _DISK_REMEDY)
        if closed := _unwritable_folders(set_up, folder):
            return _WRITING.failed(f"this user can't write in {listed(closed)}", _DISK_REMEDY)
        return f"{folder} is writable where runs write" if folder.exists() else f"{folder} can be created"

    def link_twice() -> Finding | str:
        """delta-rs commits to a file system with a hard link, which fails if its name is taken."""
        (probe / "commit").hardlink_to(probe / "first")
        with suppress(FileExistsError):
            (probe / "commit").hardlink_to(probe / "first")
            return _CONDITIONAL.failed("a second hard link of the same name was accepted", remedy)
        return _REFUSED_TWICE

    remedy = "use a file system that has hard links; for a mounted bucket, give its URL as the warehouse"
    if (writing := _WRITING.run(write, _DISK_REMEDY)).status is Status.FAILED:
        return _after_failed_writing(writing)
    conditional = _CONDITIONAL.run(link_twice, remedy)
    # The probe's path includes the folders that a load would create, since delta-rs refuses some names.
    return [writing, conditional, _check_table(probe / schema.relative_to(probe.parent), _DISK_REMEDY, conditional)]


def _keeps_what_is_written(probe: Remote) -> bool:
    if probe.has_a_role:  # as in a load, only delta-rs writes
        _write_a_table(probe / "first")
        return holds_objects(probe)
    (probe / "plain").write_bytes(b"plain")
    return (probe / "plain").read_bytes() == b"plain" and holds_objects(probe)


def _check_store(set_up: SetUp, probes: Sequence[Remote]) -> list[Finding]:
    probe = probes[0]
    has_lock_table = any(name.lower().endswith("s3_locking_provider") for name in (*probe.options, *os.environ))

    def write() -> Finding | str:
        if probe.has_a_role and has_lock_table:
            return _WRITING.not_checked(_LOCKED)
        if not all(map(_keeps_what_is_written, probes)):
            return _WRITING.failed("an object is not read or listed as it was just written", "use a consistent store")
        return f"{set_up.workspace.backend.place} can be listed, written and read"

    def create_twice() -> Finding | str:
        commit = probe / "commit"
        if commit.create(b"first") is None or commit.create(b"second") is not None or commit.read_bytes() != b"first":
            message = "the store let a second create replace the first, so two loads could overwrite a commit"
            return _CONDITIONAL.failed(message, _ATOMIC_PUT_REMEDY)
        return _REFUSED_TWICE

    if (writing := _WRITING.run(write, _STORE_REMEDY)).status is Status.FAILED:
        return _after_failed_writing(writing)
    if has_lock_table:
        return [writing, _CONDITIONAL.not_checked(_LOCKED), _TABLE.not_checked(_LOCKED)]
    if is_reachable_without_the_sdk(probe):
        conditional = _CONDITIONAL.run(create_twice, _ATOMIC_PUT_REMEDY)
    else:
        conditional = _CONDITIONAL.not_checked(
            "under a setting that only delta-rs knows, its commits can't be imitated"
        )
    return [writing, conditional, _check_table(probe, _STORE_REMEDY, conditional)]


def _check_table(root: Location, remedy: str, conditional: Finding) -> Finding:
    """Write a table through delta-rs, which has its own client and credentials."""
    if conditional.status is Status.FAILED:
        return _TABLE.skipped(conditional)
    return _TABLE.run(partial(_write_a_table, root), remedy)


def _write_a_table(root: Location) -> str:
    from contractforge.delta.store import FolderStore

    FolderStore(root).create(TableName("a", "probe", "table"), parse_schema("id bigint"), {}).append_rows([{"id": 1}])
    return "delta-rs created one and committed a row"
