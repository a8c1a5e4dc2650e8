"""An aggregate over the modelled table. Whatever has happened to either, a run must make it equal a recomputation."""

import shutil
from collections import Counter

import yaml
from hypothesis import strategies as st
from hypothesis.stateful import rule

from contractforge import TerminalError
from contractforge.context import new_id
from contractforge.steps.ingest import ingest
from contractforge.steps.restore import restore
from tests.model.kills import KILLS, load_and_kill, run_step
from tests.model.mishaps import Mishaps
from tests.model.reference.aggregate import recomputed

TOTALS = "main.s.totals"
UPSETS = ["nothing"] * 8 + ["edit", "restore", "put back", "full refresh", "dry run", *KILLS]


class Followed(Mishaps):
    """The table has `day`, `id` and `v`."""

    day_text = str

    def __init__(self):
        super().__init__()
        self.totals, self.left_out = self.project.root / "totals", "b"
        self.old_totals = self.folder / "old-totals"

    def stored_name(self, column):
        return column

    def _save_totals(self):
        day, key, value = map(self.stored_name, ("day", "id", "v"))
        query = (
            f"SELECT CAST({day} AS STRING) AS period, count(*) AS n_rows, sum({key}) AS id_sum, max({value}) AS top "
            f"FROM main.s.t WHERE {value} <> '{self.left_out}' GROUP BY CAST({day} AS STRING)"
        )
        written = {
            "source": {"type": "sql", "query": query},
            "target": {"schema": "s", "table": "totals"},
            "mode": "replace",
            "replace_by": "period",
            "refresh": {"changed_in": "main.s.t", "by": {"period": f"CAST({day} AS STRING)"}},
            "allow_empty": True,
        }
        self.project.write("totals.ingestion.yaml", yaml.dump(written))

    def _upset_totals(self, upset):
        if upset in KILLS:
            assert load_and_kill(self.totals, upset) != "refused"
        elif upset == "dry run":
            run_step(ingest, self.totals, dry_run=True)
        elif upset == "put back" and self.old_totals.exists():
            shutil.rmtree(self.project.path(TOTALS))
            shutil.copytree(self.old_totals, self.project.path(TOTALS))
        elif upset == "restore":
            runs = [r for r in self.project.evidence("runs") if (r["target_table"], r["status"]) == (TOTALS, "SUCCESS")]
            try:
                run_step(restore, self.totals, min(runs, key=lambda r: r["run_ts_utc"])["run_id"], lambda plan: "me")
            except TerminalError:
                self.seen["restore of the aggregate refused"] += 1

    @rule(upset=st.sampled_from(UPSETS))
    def follow(self, upset="nothing"):
        self.left_out = {"a": "b", "b": "a"}[self.left_out] if upset == "edit" else self.left_out
        self._save_totals()
        if self.project.path(TOTALS).exists():
            self._upset_totals(upset)
        result = run_step(ingest, self.totals, run_id=new_id(), full_refresh=upset == "full refresh")
        wanted = recomputed(self.model.table.rows, self.left_out, self.day_text)
        assert Counter(self.project.rows("period", "n_rows", "id_sum", "top", table=TOTALS)) == Counter(wanted)
        self.seen["aggregate computed in part" if result.refresh_note[0].isdigit() else "aggregate"] += 1
        if not self.old_totals.exists():
            shutil.copytree(self.project.path(TOTALS), self.old_totals)
