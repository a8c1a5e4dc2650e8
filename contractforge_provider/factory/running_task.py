"""Airflow imports the DAG file again for each task that it runs. That import builds only what the task needs."""

from __future__ import annotations

import dis
from types import FrameType

from airflow.sdk import get_parsing_context

from contractforge.contracts.loading import Loader
from contractforge_provider.naming import as_id


def running_bundle(loader: Loader, dag_id: str) -> str | None:
    """The stem of the bundle whose task is about to run, if it is one of this DAG's."""
    running = get_parsing_context()
    group, _, step = (running.task_id or "").rpartition(".")
    if step not in ("validate", "ingest", "annotate", "validate_access"):
        return None
    if running.dag_id not in (dag_id, f"{dag_id}_{group}") or loader.names_one_bundle:
        return None
    stems = (files.stem for files in loader.project.bundle_files if loader.chooses(files.path))
    return next((stem for stem in stems if as_id(stem) == group), None)


def discards_result(caller: FrameType, function: str) -> bool:
    """Whether the caller is a statement `function(...)` that discards the result. False if in doubt."""
    instructions = list(dis.get_instructions(caller.f_code))
    done = [each for each in instructions if each.offset <= caller.f_lasti]
    if instructions[len(done)].opname != "POP_TOP":
        return False
    # In `found.extend(map(function, ...))` the dropped result is that of another call.
    return any(each.argval == function and _start(each) == _start(done[-1]) for each in done)


def _start(instruction: dis.Instruction) -> object:
    """The source position of the instruction's expression. An instruction without a position equals only itself."""
    at = instruction.positions
    return instruction if at is None or at.col_offset is None else (at.lineno, at.col_offset)
