"""Whether each source can be reached. Each source kind implements its own `probe`."""

from __future__ import annotations

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from contractforge.airflow_connections import variable_of
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.source_kinds import blaming_plugin
from contractforge.doctor.deadline import within
from contractforge.doctor.findings import Check, Finding, Status, listed
from contractforge.doctor.set_up import SetUp, placeholders_in
from contractforge.errors import ContractForgeError, SourceRefusedError, TransientError
from contractforge.extras import require_extras
from contractforge.ingestion.transforming.key_recipe import KeyRecipe
from contractforge.sources.base import SourceKind
from contractforge.sources.reading import filled_source
from contractforge.sources.request import Condition, Probing
from contractforge.steps.slot_records import current_position
from contractforge.unexpected import panics_as_errors

if TYPE_CHECKING:
    from contractforge.engines.base import Engine

AREA = "sources"
DRY_RUN = "contractforge run --dry-run tries it"
_LABELS = {"name", "system", "intent", "connection"}


@dataclass(frozen=True)
class DistinctSource:
    bundle: Bundle
    """The first bundle that reads this source."""
    check: Check

    @property
    def is_read_through_spark(self) -> bool:
        return self.bundle.ingestion.source.may_read_through_spark


def reads_tables_by_name(bundle: Bundle) -> bool:
    return bundle.ingestion.source.reads_warehouse and not bundle.ingestion.source.path


def distinct_sources(set_up: SetUp) -> list[DistinctSource]:
    """Every source outside the warehouse, once."""
    readers: dict[str, list[Bundle]] = {}
    for bundle in set_up.loading:
        if not reads_tables_by_name(bundle):
            parameters = [set_up.context_of(bundle).parameters.get(n) for n in placeholders_in(bundle, "parameter")]
            keys = bundle.ingestion.source.model_dump(mode="json", exclude_defaults=True, exclude=_LABELS)
            own = bundle.stem if bundle.ingestion.source.log else None  # each bundle has its own log position
            readers.setdefault(json.dumps([keys, parameters, own], sort_keys=True), []).append(bundle)
    return [DistinctSource(same[0], Check(AREA, listed(each.stem for each in same))) for same in readers.values()]


def obstacle(set_up: SetUp, source: DistinctSource, secrets: Sequence[Finding] = ()) -> Finding | None:
    """Why the source can't be probed, if so: a failed secret, a restricted connection or an unset parameter."""
    named = placeholders_in(source.bundle, "secret")
    if failed := next((each for each in secrets if each.subject in named and each.status is Status.FAILED), None):
        return source.check.skipped(failed)
    conn_id, connections = source.bundle.ingestion.source.conn_id, set_up.options.context.secrets.connections
    if conn_id and connections.refusal(conn_id):
        remedy = f"run contractforge doctor with {variable_of(conn_id)} set"
        return source.check.not_checked(f"only a DAG that lists the connection {conn_id} may use it", remedy)
    given = set_up.context_of(source.bundle).parameters
    if unset := [name for name in placeholders_in(source.bundle, "parameter") if name not in given]:
        options = " ".join(f"--param {name}=..." for name in unset)
        return source.check.not_checked(f"it needs a value for {listed(unset)}", f"pass {options}")
    return None


def check_sources(set_up: SetUp, sources: Iterable[DistinctSource], spark: Engine | None = None) -> Iterator[Finding]:
    silent: dict[str, Finding] = {}
    reported: set[tuple[str, Condition]] = set()
    to_be_taken = Counter[str]()
    for source in sources:
        context, seconds = set_up.context_of(source.bundle), set_up.options.timeout_seconds
        try:
            filled = filled_source(source.bundle, context)
            server = (filled.dataset(source.bundle.root) or ("file", ""))[0]
        except Exception as error:
            yield source.check.raised(error, "correct the secret, parameter or connection that the source names")
            continue
        if server in silent:
            yield source.check.not_checked(f"its server gave no answer in time for {silent[server].subject}")
            continue
        with tempfile.TemporaryDirectory(prefix="contractforge-", ignore_cleanup_errors=True) as scratch:
            probing = Probing(source.bundle, context, seconds, Path(scratch), spark, to_be_taken=to_be_taken)
            probing, started = _with_log_position(set_up, probing) if filled.log else probing, time.monotonic()
            finding = _probe(source, filled, probing)
        if finding.status is Status.FAILED and time.monotonic() - started >= seconds:
            silent |= {server: finding} if "://" in server else {}
        yield finding
        for each in list(probing.conditions):
            if not (each.is_shared and (server, each) in reported):
                reported.add((server, each))
                subject = f"{source.check.subject}, {each.subject}"
                yield Finding(AREA, subject, Status(each.status), each.message, each.remedy)


def _with_log_position(set_up: SetUp, probing: Probing) -> Probing:
    """Add the key columns and stored position of a log source. An unreadable warehouse is reported elsewhere."""
    probing = replace(probing, key_columns=[name.lower() for name in KeyRecipe(probing.bundle).needed_columns])
    if set_up.workspace.folder:
        with suppress(ContractForgeError, OSError):
            position = current_position(probing.bundle, set_up.workspace)
            return replace(probing, store=set_up.workspace.store, position=position)
    return probing


def _probe(source: DistinctSource, filled: SourceKind, probing: Probing) -> Finding:
    def ask() -> str | None:
        require_extras(*filled.extras)
        with blaming_plugin(filled.kind), panics_as_errors():
            return filled.probe(probing)

    try:
        # A new session's first query is slow whatever it reads. Its process has a time limit of its own.
        answer = ask() if probing.spark_engine else within(probing.timeout_seconds, ask)
    except Exception as error:
        return source.check.raised(error, _remedy(error, source.bundle), probing.context.secrets.redact)
    if answer is None:
        reason = f"a {filled.kind} source can't be checked here without reading it"
        return source.check.not_checked(reason, DRY_RUN)
    warnings = probing.warnings
    return source.check.warning("; ".join([str(answer), *warnings])) if warnings else source.check.ok(str(answer))


def _remedy(error: Exception, bundle: Bundle) -> str:
    place = f"the source in {bundle.locator.file or bundle.stem}"
    if isinstance(error, SourceRefusedError | PermissionError):
        return f"correct the sign-in or the names of {place}, or let its account read it"
    if isinstance(error, TransientError | OSError):
        return f"make sure that it exists and that this machine can reach it, or correct {place}"
    return f"correct {place}"
