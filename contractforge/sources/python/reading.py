"""One read of a python source: call the function from its saved state, and give its rows and its new state."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from contractforge.contracts.bundle import digest_of
from contractforge.contracts.file_options import truncates_nanoseconds
from contractforge.contracts.placeholders import PLACEHOLDER, strings_in
from contractforge.errors import UsageError
from contractforge.sources.arrow import read_batches
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.python import dlt_hints
from contractforge.sources.python.batches import Batches
from contractforge.sources.python.calling import Call
from contractforge.sources.python.config import FunctionConfig
from contractforge.sources.python.dlt_cursors import Cursors
from contractforge.sources.python.finding import line_that_rebinds_state
from contractforge.sources.python.spool import Spool
from contractforge.sources.python.state import Encoder, decoded
from contractforge.sources.request import Reading, SourceRows


def read_function(source: FunctionConfig, reading: Reading) -> SourceRows:
    bundle, saved = reading.bundle, reading.wanted.position or {}
    source.require_function(bundle)
    call = Call(source.reference, source.arguments, source.resource)
    call.state, call.dlt_state = decoded(saved.get("state", {})), decoded(saved.get("dlt", {}))
    cursors = Cursors(call.dlt_state)
    file = reading.engine.readers.temporary_file("yielded")
    spool = Spool(file, truncates=truncates_nanoseconds(source))
    with closing(call.items(bundle.root, reading.context.secrets)) as items:
        for item in items:
            spool.add(item)
    spool.flush()
    if spool.rows and call.is_given_state and not (call.state or saved):
        _require_state_changed_in_place(source, reading)
    position = _position(call, reading)
    if bundle.ingestion.mode.traits.only_adds_rows:
        cursors.require_same_names()
    declared = declared_schema(source)
    batches = Batches(spool, reading.wanted, declared, dlt_hints.hinted_types(call.dlt_hints))
    found = read_batches(batches, reading)
    file.unlink()
    warnings = [*batches.warnings, *dlt_hints.unmet_hints(call.dlt_hints, bundle.ingestion)]
    if saved and position and saved["call"] != position["call"]:
        warnings.append(
            "the function or its arguments have changed, and it goes on from the state that it saved before; "
            "if it now reads other rows, run a full refresh"
        )
    return replace(found, warnings=warnings, position=position)


def _require_state_changed_in_place(source: FunctionConfig, reading: Reading) -> None:
    if line := line_that_rebinds_state(reading.bundle.root, source.reference):
        raise UsageError(
            f"{line}: state is assigned here, and the dict that the function was given is still empty, so the next "
            "load would read these rows again; change that dict in place, as in state['cursor'] = ..."
        )


def _position(call: Call, reading: Reading) -> Mapping[str, Any] | None:
    """The state to save. None for a function without state."""
    written = reading.bundle.ingestion.source.model_dump(include={"function", "arguments", "resource"}, mode="json")
    placeholders = (found for _, text in strings_in(written) for found in PLACEHOLDER.findall(text))
    encoder = Encoder([reading.context.secrets.resolve(name) for kind, name in placeholders if kind == "secret"])
    parts = {"state": encoder.encoded(call.state, "state")} if call.state else {}
    parts |= {"dlt": encoder.encoded(call.dlt_state, "the dlt state")} if _has_a_value(call.dlt_state) else {}
    return {"call": digest_of(written)[:16], **parts} if parts else None


def _has_a_value(state: Any) -> bool:
    """dlt leaves empty dicts wherever it has looked."""
    return any(map(_has_a_value, state.values())) if isinstance(state, dict) else True
