"""Drives a bundle with daily windows through scheduled runs, cleared runs and backfills."""

import json
import shutil
from collections import Counter
from datetime import UTC, date, datetime

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from contractforge.context import new_id
from contractforge.steps.ingest import ingest
from tests.model.contract_text import contract_text, spelled
from tests.model.edits import Edited
from tests.model.feed import EDIT, SOURCE, Feed, as_lines
from tests.model.kills import KILLS, load_and_kill
from tests.model.reference import windows
from tests.model.reference.contract import UPSERTS, WindowContract
from tests.model.reference.warehouse import NoRightAnswer
from tests.model.reference.windows import Command

LAST_DAY = 5
MODES = st.sampled_from(["replace", *UPSERTS, "append", "historical", "replace"])
SWITCHES = ["wants_deletions", "wants_sequence", "allows_empty", "stops_on_failure"]
CONTRACT = st.builds(
    WindowContract,
    MODES,
    replace_by=st.sampled_from(["day", "day", "team"]),
    wants_watermark=st.sampled_from([False, False, False, True]),
    lookback=st.sampled_from([0, 1, 2]),
    has_folders=st.booleans(),
    w=st.sampled_from([None, "p"]),
    **{name: st.booleans() for name in SWITCHES},
)
EDITS = st.lists(st.builds(lambda edit, day: edit._replace(day=day), EDIT, st.sampled_from([1, 2, 3])), max_size=3)
DAYS = st.sampled_from([(1, 3), (1, 2), (2, 3), (2, 4), (1, 4), (3, 4)])


class Backfills(Edited):
    @staticmethod
    def day_text(day):
        return f"2026-01-{day:02}"

    def values_of(self, row):
        """A date is compared as its day of the month."""
        return tuple(int(str(v)[-2:]) if _is_date(v) else v for v in super().values_of(row))

    def features(self, name, counts):
        contract = self.contract
        return super().features(name, counts) | {
            "window replaced": contract.replaces_range and name in ("backfill", "window") and counts["overwritten"],
            "window read from its folder": contract.has_folders and counts["inserted"],
            "catchup": contract.has_watermark and counts["inserted"],
        }

    def save(self):
        contract, day = self.contract, spelled("day", self.contract.renamed)
        shutil.rmtree(self.project.root / "in", ignore_errors=True)
        files = {}
        for row in self.feed.rows(contract):
            dated = row | {"day": self.day_text(row["day"])}
            folder = f"in/{day}={dated.pop('day')}" if contract.has_folders else "in"
            files.setdefault(folder, []).append(dated)
        for folder, rows in files.items():
            self.project.write(f"{folder}/rows.jsonl", as_lines(rows, contract.renamed))
        grid = {"column": day, "every": "1 day", "start": self.day_text(1)}
        options = {"lookback": contract.windows_again, "stop_on_failure": contract.stops_on_failure}
        text = contract_text(
            contract,
            day_type="date",
            source={
                "type": "jsonl",
                "path": "in",
                "read": {"folder_columns": {day: "date"}} if contract.has_folders else {},
            },
            execution={"catchup": grid} if contract.has_watermark else {"window": grid | options},
            transform={"cast": {day: "date"}, "derive": {"w": f"'{contract.w}'"} if contract.w else {}},
            **{"replace_by": None} if contract.replaces_range else {},
        )
        self.project.write("t.ingestion.yaml", text)

    def _prepare(self, edits, days=None, **command):
        self.feed.change(edits)
        self.save()
        self.run_keys += 1
        self.command = Command(self.today, None if self.contract.has_watermark else days, **command)

    @property
    def _context(self):
        today, days, is_cleared, full_refresh = self.command
        return {
            "run_key": f"key-{self.run_keys}",
            "run_time": datetime(2026, 1, today, tzinfo=UTC),
            "reloads_last_window": is_cleared,
            "full_refresh": full_refresh,
            "discard_history": full_refresh,
            **dict(zip(("window_from", "window_to"), map(self.day_text, days or ()), strict=False)),
        }

    def _plan(self, key):
        """Returns the windows, or None if the run has to be refused."""
        try:
            return windows.planned(self.model, self.contract, self.feed.rows(self.contract), self.command, key)
        except NoRightAnswer:
            return None

    def _runs_of(self, parent):
        runs = sorted(self.evidence("runs"), key=lambda run: run["run_ts_utc"])
        return [run for run in runs if run["parent_run_id"] == parent and run["window_start"]]

    def _follow_the_windows(self, runs, *, is_killed=False):
        """Takes the reference through the windows that the product tried. Returns whether the run should fail."""
        key, command, contract = f"key-{self.run_keys}", self.command, self.contract
        if (plan := self._plan(key)) is None:
            assert not [run for run in runs if run["status"] == "SUCCESS"], "a run went on that had to be refused"
            self.seen["run of windows refused"] += 1
            return True
        self.seen["interrupted run goes on"] += bool(plan and self.model.table.unfinished.get(key))
        name = "full refresh" if command.full_refresh else "backfill" if command.days else "window"
        starts_afresh = windows.starts_afresh(self.model, command, key)
        tried, has_failed = [_day_of(run) for run in runs], False
        for number, (day, run) in enumerate(zip(plan, runs, strict=False), 1):
            assert day == _day_of(run), f"it loaded the windows {tried}, and not {plan}"
            refreshes = starts_afresh and number == 1
            refusal = run["status"] != "SUCCESS" and run["error_message"]
            self.conclude(
                name,
                run["run_id"],
                refusal,
                windows.load,
                contract,
                self.feed.rows(contract),
                day,
                key,
                plan,
                refreshes,
            )
            has_failed |= bool(refusal)
            if refusal and (contract.stops_on_failure or contract.has_watermark):
                plan = plan[:number]
                break
            if number == len(plan) and not has_failed:
                windows.finish(self.model, command, key)
                self.remember(run["run_id"])
        assert tried == (plan[: len(tried)] if is_killed else plan), f"it loaded the windows {tried}, and not {plan}"
        return has_failed

    def _run_windows(self):
        run_id, error = self.run(ingest, **self._context)
        assert self._follow_the_windows(self._runs_of(run_id)) == bool(error), f"the run ended with {error!r}"

    @initialize(contract=CONTRACT, source=SOURCE)
    def first_load(self, contract, source):
        self.contract, self.feed, self.today = contract, Feed(source), 2
        self.load([(1, "a", False, "U", 1, 1)], days_later=1)
        self.copy()

    @rule(edits=EDITS, days_later=st.sampled_from([1, 0, 2]))
    def load(self, edits, days_later):
        self.today = min(self.today + days_later, LAST_DAY)
        self._prepare(edits)
        self._run_windows()

    @rule(edits=EDITS, days=DAYS)
    def backfill(self, edits, days):
        self._prepare(edits, days)
        self._run_windows()

    @rule(edits=EDITS, days=DAYS)
    def backfill_and_follow(self, edits, days):
        self.backfill(edits, days)
        self.follow()

    @rule(edits=EDITS)
    def clear_the_run(self, edits):
        self._prepare(edits, is_cleared=not self.contract.has_watermark)
        self._run_windows()

    @rule(edits=EDITS)
    def rerun(self, edits):
        self.feed.change(edits)
        self.save()
        self._run_windows()

    @rule(edits=EDITS)
    def full_refresh(self, edits):
        self._prepare(edits, full_refresh=True)
        self._run_windows()

    @rule(edits=EDITS, days=DAYS)
    def dry_run(self, edits, days):
        """Each window is reported against the table as it is now."""
        self._prepare(edits, days)
        found, error = self.dry_run_counts(**self._context)
        if self.waits_for_a_real_run(error):
            return
        plan, rows = self._plan(None), self.feed.rows(self.contract)
        try:
            counts = [self.model.after(windows.load, self.contract, rows, day, None, plan)[1] for day in plan or ()]
        except NoRightAnswer:
            plan = None
        assert (plan is None) == bool(error), f"a dry run ended with {error!r}"
        assert error or found == sum(counts, Counter()), f"a dry run counts {found}, and not {counts}"
        self.seen["dry run"] += 1

    @rule(mode=MODES, key=st.sampled_from([*SWITCHES, "has_rule"]), is_mode=st.booleans())
    def edit_rules(self, mode, key, is_mode):
        self.edit(**{"mode": mode} if is_mode else {key: not getattr(self.contract, key)})

    @rule(
        moment=st.sampled_from(list(KILLS)),
        passes=st.sampled_from([1, 0]),
        edits=EDITS,
        kind=st.sampled_from(["backfill", "full refresh", "scheduled"]),
        goes_on=st.booleans(),
    )
    def killed_run(self, moment, passes, edits, kind, goes_on):
        if not self.is_settled:
            self.rerun([])
            return
        self.today = min(self.today + 2 * (kind == "scheduled"), LAST_DAY)
        self._prepare(
            edits, (1, max(self.today, 3)) if kind == "backfill" else None, full_refresh=kind == "full refresh"
        )
        run_id, commit = new_id(), self.last_commit
        end = load_and_kill(self.bundle, moment, passes=passes, run_id=run_id, **self._context)
        self.seen[f"killed {moment}"] += end == "killed"
        runs = self._runs_of(run_id)
        in_flight = [run for run in self._last_intents(commit) if run["run_id"] not in [r["run_id"] for r in runs]]
        self._follow_the_windows(runs + in_flight, is_killed=end == "killed")
        if in_flight:
            self.await_evidence(in_flight[0]["run_id"], moment)
        if goes_on:
            self.the_table_is_right()
            self.rerun([])

    def _last_intents(self, commit_before):
        """The run of the table's last commit, if that is a new one. A kill may have kept it out of `runs`."""
        intents = sorted(self.evidence("intents"), key=lambda row: row["recorded_at_utc"])
        own = [row for row in intents if row["sequence"] == self.last_commit != commit_before]
        return [json.loads(row["intent_json"])["run"] for row in own[-1:]]


def _is_date(value):
    return isinstance(value, date) or str(value).startswith("2026-")


def _day_of(run):
    return int(str(run["window_start"])[8:10])
