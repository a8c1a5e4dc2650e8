"""The steps that the Python form lacks, on a lab's `main.s.t`."""

from contractforge.context import RunContext
from contractforge.contracts.loading import bundle_from_values
from contractforge.contracts.project import Project
from contractforge.settings import Settings
from contractforge.steps import ingest, maintain, restore
from contractforge.workspace import Workspace


def workspace(lab):
    return Workspace(lab.folder, Settings("spark" if lab.spark else "embedded", lab.warehouse), lab.spark)


def bundle(lab, **contract):
    values = {"source": "s.unused", "target": {"schema": "s", "table": "t"}, **contract}
    return bundle_from_values("t", values, Project(lab.folder))


def back_to(lab, run, confirm=lambda plan: "me"):
    return restore.restore(bundle(lab), workspace(lab), RunContext(), run.run_id, confirm)


def replayed(lab, **contract):
    return ingest.replay(bundle(lab, **contract), workspace(lab), RunContext())


def maintained(lab, quarantine_days=None, vacuum_hours=None):
    return list(maintain.maintain([bundle(lab)], workspace(lab), quarantine_days, vacuum_hours))
