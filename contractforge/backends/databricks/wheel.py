"""The installed library as a wheel for a cluster, so that a job runs the worker's own version.

A cluster keeps its libraries until it restarts. To let several versions be installed at once, the wheel is named after
a digest of its content, and holds the library inside a package of that name.
"""

from __future__ import annotations

import hashlib
import io
import re
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from contractforge.version import __version__

ENTRY_POINT = "run"
# Databricks's runtimes lack these, or have older ones than the library needs.
_PINNED = ("croniter", "fsspec", "httpx", "msgspec", "pydantic", "python-jsonpath", "sqlglot", "xxhash")
# The runtimes' own versions are new enough. The runtimes also bring pyspark and pyarrow, which must not be replaced.
_UNPINNED = ("pyyaml", "tenacity")


@dataclass(frozen=True)
class Wheel:
    package: str
    content: bytes

    @property
    def file_name(self) -> str:
        return f"{self.package}-{__version__}-py3-none-any.whl"


def pinned(distribution: str) -> str:
    """A requirement pinned to the worker's version, if installed. The part after `+` is dropped: no index has it."""
    try:
        return f"{distribution}=={metadata.version(distribution).partition('+')[0]}"
    except metadata.PackageNotFoundError:
        return distribution


def _requirements() -> list[str]:
    declared = metadata.requires("airflow-provider-contractforge") or []
    return [*map(pinned, _PINNED), *(each for each in declared if re.split(r"[^\w-]", each)[0].lower() in _UNPINNED)]


def _record_line(name: str, content: bytes) -> str:
    digest = urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


@cache
def library_wheel() -> Wheel:
    root, requirements = Path(__file__).parents[2], _requirements()
    sources = {f"contractforge/{path.relative_to(root).as_posix()}": path.read_bytes() for path in root.rglob("*.py")}
    sources = dict(sorted(sources.items())) | {"__init__.py": Path(__file__).with_name("job_entry.py").read_bytes()}
    listing = "".join([*requirements, *(_record_line(name, content) for name, content in sources.items())])
    package = f"contractforge_{hashlib.sha256(listing.encode()).hexdigest()[:20]}"
    about = f"{package}-{__version__}.dist-info"
    headers = {
        "METADATA": [
            "Metadata-Version: 2.1",
            f"Name: {package}",
            f"Version: {__version__}",
            "Requires-Python: >=3.11",
            *(f"Requires-Dist: {each}" for each in requirements),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: contractforge", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[contractforge.job]", f"{ENTRY_POINT} = {package}:run"],
    }
    files = {f"{package}/{name}": content for name, content in sources.items()}
    files |= {f"{about}/{name}": "".join(f"{line}\n" for line in lines).encode() for name, lines in headers.items()}
    files[f"{about}/RECORD"] = "".join([*map(_record_line, files, files.values()), f"{about}/RECORD,,\n"]).encode()
    with io.BytesIO() as buffer:
        with ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                member = ZipInfo(name)
                member.external_attr = 0o100644 << 16
                archive.writestr(member, content, ZIP_DEFLATED)
        return Wheel(package, buffer.getvalue())
