"""Drives one bundle through every mode and every way to remove rows, and holds it to the reference after each step."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.model.contract_text import contract_text
from tests.model.edits import Edited
from tests.model.feed import EDIT, KEYS, SOURCE, Edit, Feed, as_lines
from tests.model.kills import KILLS
from tests.model.reference import loads
from tests.model.reference.contract import BAD, GOOD, MODES, UPSERTS, Contract

SWITCHES = ["wants_watermark", "wants_deletions", "wants_sequence", "wants_detection", "wants_identity"]
CONTRACT = st.builds(
    Contract,
    st.sampled_from(["replace", *UPSERTS, "historical", "replace", *MODES]),
    replace_by=st.sampled_from(["team", "day"]),
    w=st.sampled_from([None, "p"]),
    **{name: st.sampled_from([True, True, False]) for name in SWITCHES},
)


class SecondWeek(Edited):
    def reference_load(self, run_key, full_refresh):
        return loads.load, self.contract, self.feed.rows(self.contract), run_key, full_refresh

    def features(self, name, counts):
        contract, before = self.contract, self.model.table
        keys, is_load = {row["id"] for row in self.feed.rows(contract)}, name != "replay"
        replaces = contract.has_slices and counts["overwritten"] and name != "full refresh"
        detects = contract.detects_deletes and is_load
        return super().features(name, counts) | {
            "slice replaced": replaces and is_load,
            "slice replaced past a watermark": replaces and counts["already_loaded"],
            "absent key removed": detects and counts["deleted"] and set(before.live_keys) - keys,
            "absent key loaded again": detects and counts["inserted"] and before.absent & keys,
        }

    def save(self):
        self.project.write("t.ingestion.yaml", contract_text(self.contract))
        self.project.write("rows.jsonl", as_lines(self.feed.rows(self.contract), self.contract.renamed))

    def _change_source(self, edits):
        self.feed.change(edits)
        self.save()

    @initialize(contract=CONTRACT, source=SOURCE)
    def first_load(self, contract, source):
        self.contract, self.feed = contract, Feed(source)
        self.load([])
        self.copy()

    @rule(edits=st.lists(EDIT, max_size=3))
    def load(self, edits):
        self._change_source(edits)
        self.run_keys += 1
        self.run_load("load")

    @rule(edits=st.lists(EDIT, min_size=1, max_size=3))
    def load_and_follow(self, edits):
        self.load(edits)
        self.follow()

    @rule(edits=st.lists(EDIT, min_size=1, max_size=3))
    def dry_run_and_load(self, edits):
        self._change_source(edits)
        self.run_dry()
        self.load([])

    @rule(withheld=st.sets(st.sampled_from(KEYS), min_size=1))
    def load_part_of_the_source(self, withheld):
        self.feed.withheld = withheld
        self.load([])
        self.feed.withheld = set()
        self.save()

    @rule(edits=st.lists(EDIT, max_size=2))
    def rerun(self, edits):
        self._change_source(edits)
        self.run_load("rerun")

    @rule(value=st.sampled_from([*BAD, *GOOD, None]), op=st.sampled_from("UD"), same_key=st.booleans())
    def correct_load_and_replay(self, value, op, same_key):
        """The source corrects, deletes or loses a key that waits in the quarantine."""
        self.run_keys += not same_key
        self.rerun([Edit(each.row["id"], value, op=op) for each in self.model.waiting[-1:]])
        self.the_table_is_right()
        self.replay(keep_rule=False)

    @rule(same_key=st.booleans())
    def full_refresh(self, same_key):
        self.run_keys += not same_key
        self.run_load("full refresh", full_refresh=True)

    @rule(mode=st.sampled_from(MODES), edits=st.lists(EDIT, max_size=2))
    def load_in_mode(self, mode, edits):
        """A user whose table can't take the new mode goes back to the old one."""
        before, runs = self.contract.mode, len(self.expected.counts)
        self.edit(mode=mode)
        self.load(edits)
        if len(self.expected.counts) == runs and edits:
            self.edit(mode=before)

    @rule(key=st.sampled_from([*SWITCHES, "has_rule", "replace_by"]))
    def edit_rules(self, key):
        value = getattr(self.contract, key)
        self.edit(**{key: {"team": "day", "day": "team"}.get(value, not value)})

    @rule(moment=st.sampled_from(list(KILLS)), edits=st.lists(EDIT, min_size=1, max_size=2))
    def killed_load(self, moment, edits):
        self._change_source(edits)
        self.run_killed(moment)
