"""A quality rule is one class and one registration, and a write mode is one module and one declaration."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import contractforge
from contractforge.contracts.modes import Mode, Traits, traits_of
from contractforge.contracts.quality import QualityRules, Severity
from contractforge.errors import QualityError
from contractforge.ingestion import modes
from contractforge.quality import registry
from contractforge.quality.rule import Condition, Rule
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression
from tests.projects import outcomes

PACKAGE = Path(contractforge.__file__).parent


class Amounts(Rule[None]):
    severity = Severity.ABORT

    def columns(self):
        return [(["amounts"], "amount")]

    def conditions(self, schema):
        yield Condition("positive", ["amounts"], parse_expression("amount > 0"), Severity.QUARANTINE, "not positive")

    def aggregates(self, rows):
        return [build.call("max", build.case((rows.is_checked, build.column("amount"))))]

    def check_rows(self, rows, values):
        yield self.result("small", int(values[0] > 9), f"the largest is {values[0]}")

    def check_table(self, table):
        total = build.select({"n": build.call("sum", build.column("amount"))}, table.after(["amount"]))
        [found] = table.engine.fetch(total)
        yield self.result("total", int(found["n"] > 10), f"the table would hold {found['n']}")


def test_a_registered_rule_takes_part_in_a_load(embedded, monkeypatch):
    monkeypatch.setattr(registry, "RULES", [*registry.RULES, Amounts])
    embedded.refuses([{"amuont": 1}], "has no column 'amount'. Did you mean 'amuont'")
    result = embedded.load([{"amount": 7}, {"amount": -1}], on_quality_fail="quarantine")
    assert outcomes(result) == {"inserted": 1, "quarantined": 1}
    assert embedded.evidence("quarantine", "rule_name", "error_reason") == [("positive", "not positive")]
    embedded.refuses([{"amount": 12}], "small: the largest is 12")
    embedded.refuses([{"amount": 4}], "total: the table would hold 11")


NEW_RULE = """
from contractforge.contracts.quality import Severity
from contractforge.quality.rule import Condition, Rule
from contractforge.sql.dialect import parse_expression

class Positive(Rule):
    key = "positive"

    def conditions(self, schema):
        for name in self.setting:
            yield Condition("positive", self.path, parse_expression(f"{name} > 0"), Severity.QUARANTINE, "not positive")
"""
NEW_MODE = """
from contractforge.engines.base import Append
from contractforge.ingestion.modes.batch import Change
from contractforge.ledger.rows import Counts
from contractforge.sql import build

def write(batch):
    rows = batch.rows
    if batch.current:
        rows = batch.engine.define(batch.rows_without_match(rows, rows.schema.names, batch.current))
    rows = batch.engine.materialize(batch.as_table(batch.fresh_values(), rows.name))
    [new] = batch.count_where(rows, [build.literal(True)])
    return Change(Append(rows, batch.keys), Counts(rows_inserted=new, rows_unchanged=batch.count - new))
"""
TWO_LOADS = """
import sys
from pathlib import Path
from tests.projects import Lab, outcomes

lab = Lab(Path(sys.argv[1]).absolute())
contract = dict(mode="insert_only", merge_keys="id", quality_rules={"positive": "n"}, on_quality_fail="quarantine")
lab.load([{"id": 1, "n": 1}], **contract)
result = lab.load([{"id": 1, "n": 9}, {"id": 2, "n": 2}, {"id": 3, "n": -3}], **contract)
assert outcomes(result) == {"inserted": 1, "unchanged": 1, "quarantined": 1}, outcomes(result)
lab.refuses([{"id": 4}], "has no column 'n'", **contract)
print(lab.rows("id", "n"))
"""


def test_a_new_rule_and_a_new_mode_each_take_one_file_and_a_registration(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "contractforge")

    def insert(file, before, text):
        (copy / file).write_text((copy / file).read_text().replace(before, text + before, 1))

    (copy / "quality/positive.py").write_text(NEW_RULE)
    insert("contracts/quality.py", "    min_rows:", "    positive: Names = ()\n")
    insert("quality/registry.py", "RULES:", "from contractforge.quality.positive import Positive\n")
    insert("quality/registry.py", "    Grain,\n", "    Positive,\n")
    (copy / "ingestion/modes/insert_only.py").write_text(NEW_MODE)
    declared = '    INSERT_ONLY = "insert_only", Traits("insert_only", keys_from=("merge_keys",))\n'
    insert("contracts/modes.py", "    APPEND =", declared)

    (tmp_path / "lab").mkdir()
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", TWO_LOADS, "lab"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.stdout == "[(1, 1), (2, 2)]\n", done.stderr


def test_only_the_modes_compare_modes():
    comparison = re.compile(r"(\bis|\bis not|[=!]=|\bin) \(?Mode\.[A-Z]")
    files = (file for file in PACKAGE.rglob("*.py") if file.parent.name != "modes")
    assert [file.name for file in files if comparison.search(file.read_text(encoding="utf-8"))] == []


def test_each_key_of_quality_rules_has_one_class():
    keys = [rule.key for rule in registry.RULES if rule.key]
    assert sorted(keys) == sorted(QualityRules.model_fields.keys() - {"custom", "severities"})


def test_failures_are_listed_in_a_fixed_order(embedded):
    rules = {
        "unique_key": "id",
        "expressions": [{"name": "large", "expression": "id > 1"}],
        "accepted_values": {"id": [2]},
        "not_null": "kind",
        "min_rows": 3,
    }
    with pytest.raises(QualityError) as caught:
        embedded.load(
            [{"id": 1, "kind": None}, {"id": 1, "kind": "a"}], quality_rules=rules, mode="upsert", merge_keys="id"
        )
    names = [line.split(":")[0].strip() for line in str(caught.value).splitlines()[1:]]
    assert names == ["min_rows", "kind_not_null", "id_accepted_values", "large", "unique_key", "merge_keys_unique"]


def test_each_module_that_writes_is_a_declared_mode():
    files = Path(modes.__file__).parent.glob("*.py")
    writers = {file.stem for file in files if "\ndef write(" in file.read_text(encoding="utf-8")}
    assert writers == {mode.traits.module for mode in Mode}
    assert list(modes.MODES) == list(Mode)


@pytest.mark.parametrize("mode", Mode)
def test_a_mode_adds_the_columns_that_its_traits_name(mode):
    traits = mode.traits
    assert {traits.current_flag, traits.ended_at, *traits.nullable_columns} - {None} <= traits.columns.keys()


def test_a_run_row_gives_the_traits_of_its_mode_and_a_restore_has_none():
    assert traits_of("overwrite").replaces_all_rows
    assert traits_of("restore") == traits_of(None) == Traits()
