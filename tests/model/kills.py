"""Running a step in this process, or in one that dies at a chosen point."""

import os
import signal
from importlib import import_module

from contractforge import TerminalError, load_bundle
from contractforge.context import RunContext
from contractforge.steps.ingest import ingest
from contractforge.workspace import Workspace
from tests.faults.scenario import start

# Where a process dies: on entering that method for that table.
KILLS = {
    "before the intent": ("contractforge.ledger.tables.ControlTables.write", "intents"),
    "before the data commit": ("contractforge.ledger.commit_logs.DeltaLog.commit", None),
    "after the data commit": ("contractforge.ledger.journal.Journal._publish", None),
    "after the state": ("contractforge.ledger.journal.Journal._quarantine", None),
    "before the run's row": ("contractforge.ledger.tables.ControlTables.write", "runs"),
}


def run_step(step, bundle, *arguments, **context):
    with Workspace(bundle.parent) as workspace:
        return step(load_bundle(bundle), workspace, RunContext(**context), *arguments)


def _load_until_killed(bundle, method, table, passes, **context):
    module, owner, name = method.rsplit(".", 2)
    owner = getattr(import_module(module), owner)
    original, lives = getattr(owner, name), iter(range(passes))

    def die_or_go_on(self, first, *others, **keywords):
        if table in (None, getattr(first, "table", None)) and next(lives, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(self, first, *others, **keywords)

    setattr(owner, name, die_or_go_on)
    try:
        run_step(ingest, bundle, **context)
    except TerminalError:
        os._exit(1)


def load_and_kill(bundle, moment, *, passes=0, **context):
    """The load survives that moment `passes` times. Returns "killed", or else "refused" or "finished"."""
    process = start(_load_until_killed, bundle, *KILLS[moment], passes, **context)
    process.join(300)
    return {-signal.SIGKILL: "killed", 1: "refused", 0: "finished"}[process.exitcode]
