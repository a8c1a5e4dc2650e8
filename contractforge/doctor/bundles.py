"""Which of the project's bundles can run on this engine. Only those are checked further."""

from __future__ import annotations

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.expressions import parameters_in
from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Entry, Loader
from contractforge.doctor.findings import Check, Finding, listed
from contractforge.doctor.set_up import SetUp
from contractforge.steps.needs_spark import needs_spark
from contractforge.storage.capabilities import Capabilities

_AREA = "project"


def check_bundles(loader: Loader | None, capabilities: Capabilities) -> tuple[list[Bundle], list[Finding]]:
    check = Check(_AREA, "bundles")
    if loader is None:
        return [], [check.not_checked("there is no project, so no bundle's privileges, secrets or sources are known")]
    entries = list(build_graph(loader).entries.values())
    if choices := next((entry.bundle.unchosen_environments for entry in entries if entry.bundle), ()):
        message = f"the project has several environments ({', '.join(choices)}), so no bundle was checked"
        return [], [check.failed(message, "choose one, or set default_environment in project.yaml")]
    faults = {entry.stem: fault for entry in entries if (fault := _fault(entry, capabilities))}
    bundles = [entry.require() for entry in entries if entry.stem not in faults]
    found = [check.ok(f"{len(bundles)} of {len(entries)} read from {loader.path}")] if bundles else []
    return bundles, [*found, *faults.values()]


def check_parameters(set_up: SetUp) -> list[Finding]:
    """A parameter without a value is reported as not checked, since a run may supply it."""
    users: dict[str, list[str]] = {}
    for bundle in set_up.loading:
        given = set_up.context_of(bundle).parameters
        for name in parameters_in(bundle.ingestion).keys() - given.keys():
            users.setdefault(name, []).append(bundle.stem)
    return [
        Check(_AREA, f"parameter {name}").not_checked(
            f"it has no value here, and a run of {listed(stems)} fails without one", f"pass --param {name}=..."
        )
        for name, stems in sorted(users.items())
    ]


def _fault(entry: Entry, capabilities: Capabilities) -> Finding | None:
    check, rest = Check(_AREA, entry.stem), "Nothing else of this bundle was checked"
    if (bundle := entry.bundle) is None:
        return check.failed("\n".join([*map(str, entry.problems), rest]), "correct the contract")
    if capabilities.submits_jobs and (refusal := bundle.ingestion.source.refusal_in_a_job):
        return check.failed(f"{refusal}\n{rest}", "load it on another engine")
    if not capabilities.runs_spark and (problems := bundle.problems(needs_spark(bundle))):
        return check.failed("\n".join([*map(str, problems), rest]), "use the spark engine")
    return None
