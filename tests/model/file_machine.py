"""Drives a bundle of `incremental_files` while files arrive, are corrected and are archived."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.model.contract_text import contract_text, spelled
from tests.model.edits import Edited
from tests.model.feed import KEYS, as_lines
from tests.model.kills import KILLS
from tests.model.reference import files
from tests.model.reference.contract import BAD, GOOD, UPSERTS, FileContract

PATH = st.sampled_from([f"day={day}/{name}.jsonl" for day in (1, 2) for name in "ab"])
CHANGE = st.tuples(st.sampled_from([*GOOD, *GOOD, *BAD]), st.sampled_from("UUUD"), st.sampled_from([1, 2, 3]))
CONTENT = st.dictionaries(st.sampled_from(KEYS), CHANGE, min_size=1, max_size=2)
DELIVERY = st.dictionaries(PATH, CONTENT, min_size=1, max_size=2)
SWITCHES = ["wants_reload", "fails_on_change", "allows_empty"]
CONTRACT = st.builds(
    FileContract,
    st.sampled_from(["replace", "replace", "replace", *UPSERTS, "historical", "append"]),
    replace_by=st.sampled_from(["day", "team", "file"]),
    wants_reload=st.sampled_from([True, True, True, False]),
    w=st.sampled_from([None, "p"]),
    **dict.fromkeys(
        ["wants_deletions", "wants_sequence", "has_file_column", "fails_on_change", "allows_empty"], st.booleans()
    ),
)


class Deliveries(Edited):
    renamable = ("id", "team", "n", "v")

    def reference_load(self, run_key, full_refresh):
        return files.load, self.contract, self.inbox, run_key, full_refresh

    def comparable(self, counts):
        """A slice's other files may be read again or not, so only the balance of rows is certain."""
        if not self.contract.has_slices:
            return {name: n for name, n in counts.items() if name in ("inserted", "updated", "deleted", "overwritten")}
        return counts["inserted"] - counts["overwritten"]

    def features(self, name, counts):
        contract, loaded = self.contract, self.model.table.files
        changed = [path for path in self.inbox if loaded.get(path, self.inbox[path]) != self.inbox[path]]
        reloads = name in ("load", "rerun") and changed and contract.on_changed_file == "reload"
        others = Counter(row["day"] for row in self.model.table.rows if row["origin"] not in changed)
        return super().features(name, counts) | {
            "file replaced by its name": reloads and contract.has_slices and contract.replace_by == "file",
            "file corrected beside another in its slice": reloads
            and contract.has_slices
            and contract.replace_by == "day"
            and others[_day_of(changed[0])],
            "file reloaded by key": reloads and contract.is_keyed and counts["updated"],
            "changed file left alone": name == "load" and changed and contract.on_changed_file == "warn",
        }

    def save(self):
        """The files keep the vendor's column names, which the contract maps."""
        contract = self.contract
        read = {"folder_columns": {"day": "bigint"}, "on_changed_file": contract.on_changed_file}
        read |= {"file_column": "file"} if contract.names_files else {}
        text = contract_text(
            contract,
            source={"type": "incremental_files", "path": "in", "format": "jsonl", "read": read},
            select_columns=[*contract.kept_columns],
            column_mapping={name: spelled(name, contract.renamed) for name in contract.renamed},
        )
        self.project.write("t.ingestion.yaml", text)

    def _deliver(self, delivery):
        for path, content in delivery.items():
            rows = [
                {"id": key, "team": "odd" if key % 2 else "even", "n": n, "v": value, "op": op}
                for key, (value, op, n) in content.items()
            ]
            self.project.write(f"in/{path}", as_lines(rows))
            self.inbox[path] = [row | {"day": _day_of(path)} for row in rows]

    @initialize(contract=CONTRACT, path=PATH, content=CONTENT)
    def first_load(self, contract, path, content):
        self.contract, self.inbox = contract, {}
        self.save()
        self.load({path: content | {1: ("a", "U", 1)}})
        self.copy()

    @rule(delivery=DELIVERY)
    def load(self, delivery):
        self._deliver(delivery)
        self.run_keys += 1
        self.run_load("load")

    @rule(delivery=DELIVERY)
    def load_and_follow(self, delivery):
        self.load(delivery)
        self.follow()

    @rule(delivery=DELIVERY)
    def dry_run_and_load(self, delivery):
        self._deliver(delivery)
        self.run_dry()
        self.load({})

    @rule(which=st.sampled_from([0, -1]), content=CONTENT | CONTENT | st.just({}))
    def correct_a_file(self, which, content):
        self.load({[*self.inbox][which]: content})

    @rule(which=st.sampled_from([0, -1]))
    def archive_a_file(self, which):
        if len(self.inbox) > 1:
            path = [*self.inbox][which]
            del self.inbox[path]
            (self.project.root / "in" / path).unlink()

    @rule(delivery=DELIVERY | st.just({}))
    def rerun(self, delivery):
        self._deliver(delivery)
        self.run_load("rerun")

    @rule(same_key=st.booleans())
    def full_refresh(self, same_key):
        self.run_keys += not same_key
        self.run_load("full refresh", full_refresh=True)

    @rule(key=st.sampled_from([*SWITCHES, "has_rule"]))
    def edit_rules(self, key):
        self.edit(**{key: not getattr(self.contract, key)})

    @rule(moment=st.sampled_from(list(KILLS)), delivery=DELIVERY)
    def killed_load(self, moment, delivery):
        self._deliver(delivery)
        self.run_killed(moment)


def _day_of(path):
    return int(path[len("day=")])
