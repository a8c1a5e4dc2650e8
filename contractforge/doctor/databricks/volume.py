"""The Volume that loads are staged in, and sources in Volumes."""

from __future__ import annotations

import glob
import io
from contextlib import suppress
from itertools import takewhile

from databricks.sdk import errors
from databricks.sdk.service.files import FilesAPI

from contractforge.backends.databricks.api import Api
from contractforge.context import new_id
from contractforge.doctor.findings import Check, Finding
from contractforge.errors import ContractForgeError

VOLUME = Check("staging", "the Volume")
_CONTENT = b"Written by contractforge doctor. It can be deleted.\n"


def check_volume(api: Api, staging: str) -> list[Finding]:
    """Write, read and delete a probe file. It is in the Volume's root, since a new folder would be left behind."""
    files, top = FilesAPI(api.client.api_client), "/".join(staging.split("/")[:5])
    path, left, may_exist = f"{top}/_contractforge_doctor_{new_id()}", [], True

    def write_and_read() -> Finding | str:
        nonlocal may_exist
        with api.errors():
            try:
                files.upload(path, io.BytesIO(_CONTENT), overwrite=True)
            except (errors.PermissionDenied, errors.NotFound):
                may_exist = False
                raise
            contents = files.download(path).contents
            assert contents
            with contents:
                is_same = contents.read() == _CONTENT
        return (
            f"wrote, read and deleted a file in {top}" if is_same else VOLUME.failed("a file came back changed", remedy)
        )

    remedy = "check the Volume's grants, and that Databricks can reach its storage"
    try:
        finding = VOLUME.run(write_and_read, remedy)
    finally:
        try:
            with api.errors(), suppress(errors.NotFound):
                files.delete(path) if may_exist else None
        except ContractForgeError as error:
            left = [VOLUME.failed(f"the probe could not be deleted: {error}", f"delete {path} by hand; {remedy}")]
    return left or [finding]


def check_path(api: Api, check: Check, path: str, may_be_empty: bool) -> Finding:
    """Check a source path in a Volume. Only the job expands a glob, so this checks the folder above the glob."""
    files = FilesAPI(api.client.api_client)
    fixed = "/".join(takewhile(lambda part: not glob.has_magic(part), path.removeprefix("dbfs:").split("/"))).rstrip(
        "/"
    )

    def look() -> Finding | str:
        entries = api.find(lambda _: [next(iter(files.list_directory_contents(fixed)), None)])
        if entries and entries[0]:
            return f"the folder {fixed} exists, and is not empty"
        if entries and may_be_empty:
            return check.warning(f"{fixed} is empty, so a load would read nothing", remedy)
        return check.failed(f"{fixed} {'is empty' if entries else 'does not exist'}", remedy)

    def look_for_a_file() -> Finding | str:
        is_file = fixed.count("/") > 4 and api.find(lambda _: files.get_metadata(fixed)) is not None
        return f"the file {fixed} exists" if is_file else look()

    remedy = "put the files there, or correct source.path"
    return check.run(look_for_a_file, remedy)
