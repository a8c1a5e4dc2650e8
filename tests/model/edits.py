"""What a user does to the contract of any machine: edits of its columns, and a replay under a laxer rule."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from contractforge.steps.ingest import replay
from tests.model.contract_text import spelled
from tests.model.following import Followed
from tests.model.reference import replays
from tests.model.reference.contract import DELETES, SELECTED


class Edited(Followed):
    """A subclass sets `contract`."""

    columns = (*SELECTED, "w", "file", DELETES)
    renamable = SELECTED

    def values_of(self, row):
        """A quarantined row keeps the names that it was rejected under."""
        return tuple(row.get(name, row.get(spelled(name, self.columns))) for name in self.columns)

    def stored_name(self, column):
        return spelled(column, self.model.table.renamed)

    def save(self):
        """Writes the contract and its source."""
        raise NotImplementedError

    def edit(self, **changes):
        self.contract = replace(self.contract, **changes)
        self.save()

    def features(self, name, counts):
        contract, before = self.contract, self.model.table
        return {
            "kept slice replaced by a replay": name == "replay" and counts["overwritten"],
            "key deleted": contract.is_keyed and contract.has_deletions and counts["deleted"],
            "late change ignored": contract.has_sequence and counts["late_ignored"],
            "column renamed": before.rows and before.renamed != contract.renamed,
            "column dropped": before.has_w and contract.drops_w,
        }

    @rule(
        w=st.sampled_from(["p", "q", None, None]),
        drops=st.booleans(),
        renamed=st.sets(st.sampled_from(SELECTED), max_size=1),
    )
    def edit_columns(self, w, drops, renamed):
        self.edit(w=w, wants_drop=drops, renamed=self.contract.renamed | (renamed & set(self.renamable)))

    @rule(keep_rule=st.booleans())
    def replay(self, keep_rule):
        contract = self.contract
        if contract.is_keyed and self.model.table.has_repeated_keys:
            return
        self.edit(has_rule=contract.has_rule and keep_rule and (contract.has_sequence or not contract.is_keyed))
        run_id, error = self.run(replay)
        same = [run["rows_unchanged"] for run in self.evidence("runs") if run["run_id"] == run_id]
        unchanged, now = iter(range(sum(same))), self.stored_rows()

        def was_loaded(stored, row):
            written = stored | row | {"live": True}
            if (stored and self.values_of(written) == self.values_of(stored)) or (DELETES in row and not stored):
                return next(unchanged, None) is not None
            if DELETES in row:
                return (*self.values_of(stored), True) not in now
            return (*self.values_of(written if self.model.table.has_w else written | {"w": None}), True) in now

        self.conclude("replay", run_id, error, replays.replay, self.contract, was_loaded)
        self.edit(has_rule=contract.has_rule)

    @invariant()
    def the_columns_are_right(self):
        found, table = self.project.types().keys(), self.model.table
        assert {name for name in found if name.removesuffix("_2") in SELECTED} == set(map(self.stored_name, SELECTED))
        assert "op" not in found
        assert "w" in found or not table.has_w
