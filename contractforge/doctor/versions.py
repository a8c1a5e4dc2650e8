"""Python and the installed libraries, against what this package and delta-spark declare."""

from __future__ import annotations

import platform
from collections.abc import Collection, Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from contractforge.doctor.findings import Check, Finding

_PACKAGE = "airflow-provider-contractforge"
_AREA = "versions"


def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _requirements(package: str) -> list[Requirement]:
    return [Requirement(line) for line in metadata.requires(package) or ()]


def _is_for_airflow(requirement: Requirement) -> bool:
    return requirement.name.startswith("apache-airflow")


def _check_requirements(subject: str, requirements: Collection[Requirement], extra: str = "") -> Finding:
    check, versions = Check(_AREA, subject), {each: _installed(each.name) for each in requirements}
    faults = {
        each: f"{each.name} is {version}, and must be {each.specifier}" if version else f"{each.name} is not installed"
        for each, version in versions.items()
        if not (version and each.specifier.contains(version, prereleases=True))
    }
    if not faults:
        named = ", ".join(f"{each.name} {version}" for each, version in versions.items())
        return check.ok(named if len(versions) <= 3 else f"all {len(versions)} are at supported versions")
    wanted = [f"{_PACKAGE}[{extra}]"] if extra else [f"{each.name}{each.specifier}" for each in faults]
    return check.failed("; ".join(faults.values()), "pip install " + " ".join(f"'{each}'" for each in wanted))


def check_versions() -> Iterator[Finding]:
    if _installed(_PACKAGE) is None:
        yield Check(_AREA, "libraries").not_checked(f"{_PACKAGE} is not installed, so its requirements are unknown")
        return
    python, wanted = Check(_AREA, "Python"), metadata.metadata(_PACKAGE)["Requires-Python"]
    if SpecifierSet(wanted).contains(version := platform.python_version().rstrip("+"), prereleases=True):
        yield python.ok(version)
    else:
        yield python.failed(f"it is {version}, and must be {wanted}", f"install this package for a Python {wanted}")
    required = [each for each in _requirements(_PACKAGE) if not each.marker or each.marker.evaluate({"extra": ""})]
    yield _check_requirements("libraries", [each for each in required if not _is_for_airflow(each)])
    if _installed("apache-airflow"):
        yield _check_requirements("Airflow", list(filter(_is_for_airflow, required)))
    else:
        yield Check(_AREA, "Airflow").not_checked("it is not installed here; only the DAGs need it")


def check_extra(extra: str) -> Iterator[Finding]:
    """The libraries that one engine or object store needs."""
    if _installed(_PACKAGE) is None:
        return
    has_airflow = _installed("apache-airflow") is not None
    required = [
        each
        for each in _requirements(_PACKAGE)
        if each.marker and each.marker.evaluate({"extra": extra}) and (has_airflow or not _is_for_airflow(each))
    ]
    yield _check_requirements(f"the {extra} extra", required, extra)
    if extra == "spark" and (delta := _installed("delta-spark")) and (spark := _installed("pyspark")):
        yield _spark_pair(spark, delta)


def _spark_pair(spark: str, delta: str) -> Finding:
    check = Check(_AREA, "pyspark with delta-spark")
    wanted = next((each for each in _requirements("delta-spark") if canonicalize_name(each.name) == "pyspark"), None)
    if wanted is None:
        return check.not_checked(f"delta-spark {delta} doesn't say which pyspark it needs")
    if wanted.specifier.contains(spark, prereleases=True):
        return check.ok(f"delta-spark {delta} supports pyspark {spark}")
    return check.failed(
        f"delta-spark {delta} needs pyspark {wanted.specifier}, and not {spark}",
        f"pip install 'pyspark{wanted.specifier}'",
    )
