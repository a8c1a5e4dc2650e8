import copy
import json
import random

import pytest


def field(name, type="integer", nullable=False, unit="cents"):
    return {"name": name, "type": type, "nullable": nullable, "unit": unit}


def consumer(id, *fields, additional=True):
    return {"id": id, "fields": list(fields), "allowAdditionalFields": additional}


CASE = {
    "before": [field("id", unit="none"), field("amount")],
    "after": [field("id", unit="none"), field("amount", "decimal", True, "EUR"), field("Zone"), field("area")],
    "consumers": [
        consumer("strict", field("id", unit="none"), field("amount"), additional=False),
        consumer("Ids", field("id", unit="none")),
        consumer("euros", field("amount", "decimal", True, "EUR")),
        consumer("lower", field("amount", "decimal", True, "eur"), field("ID")),
    ],
}


def judged(project, case):
    return json.loads(project.cli("impact", stdin=json.dumps(case)).stdout)


def test_the_result_is_exactly_as_the_format_describes(project):
    def differs(reason, expected, actual):
        return {"field": "amount", "reason": reason, "expected": expected, "actual": actual}

    def result(name, before, after, transition):
        return {"consumer": name, "beforeIssues": before, "afterIssues": after, "transition": transition}

    missing, retyped = {"field": "ID", "reason": "missing"}, differs("type", "decimal", "integer")
    broken = [differs("type", "integer", "decimal"), differs("unit", "cents", "EUR"), differs("nullable", False, True)]
    broken += [{"field": name, "reason": "unexpected"} for name in ("Zone", "area")]
    assert judged(project, CASE) == {
        "results": [
            result("Ids", [], [], "still-compatible"),
            result("euros", [retyped, differs("unit", "EUR", "cents")], [], "became-compatible"),
            result(
                "lower",
                [missing, retyped, differs("unit", "eur", "cents")],
                [missing, differs("unit", "eur", "EUR")],
                "still-incompatible",
            ),
            result("strict", [], broken, "became-incompatible"),
        ],
        "newlyIncompatible": ["strict"],
        "incompatibleAfter": ["lower", "strict"],
        "actualRowsValidated": False,
        "allConsumersDiscovered": False,
        "cloudSchemaValidated": False,
        "productionApproval": False,
    }


def test_no_order_of_the_input_changes_a_byte(project):
    def shuffled(value, chance):
        if isinstance(value, dict):
            return {key: shuffled(value[key], chance) for key in chance.sample(list(value), len(value))}
        return [shuffled(v, chance) for v in chance.sample(value, len(value))] if isinstance(value, list) else value

    printed = {project.cli("impact", stdin=json.dumps(shuffled(CASE, random.Random(n)))).stdout for n in range(10)}
    (project.root / "case.json").write_text(json.dumps(CASE, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert printed == {project.cli("impact", "case.json").stdout}


@pytest.mark.parametrize(("produced", "allowed", "fits"), [(True, False, False), (False, True, True)])
def test_only_a_null_that_the_consumer_forbids_is_a_problem(project, produced, allowed, fits):
    schema = [field("a", nullable=produced)]
    case = {"before": schema, "after": schema, "consumers": [consumer("c", field("a", nullable=allowed))]}
    assert judged(project, case)["incompatibleAfter"] == ([] if fits else ["c"])


def test_allowing_additional_fields_mends_only_that_reason(project):
    case = copy.deepcopy(CASE)
    case["consumers"][0]["allowAdditionalFields"] = True
    assert [i["reason"] for i in judged(project, case)["results"][-1]["afterIssues"]] == ["type", "unit", "nullable"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expecting value"),
        ("[]", "expected an object"),
        ("[" * 100_000, "nested too deeply"),
        (" " * (20 * 1024 * 1024 + 1), "at most 20 MB"),
        ('{"before": [], "before": []}', "'before' is repeated"),
        (CASE | {"note": 1}, "note: unknown key"),
        (CASE | {"after": []}, "after: can't be empty"),
        (CASE | {"after": [field("a"), field("a")]}, "'a' is repeated"),
        (CASE | {"after": [field("a", nullable=0)]}, "nullable"),
        (CASE | {"after": [field("a", "Integer")]}, "type"),
        (CASE | {"after": [field("a\n")]}, "1 to 64"),
        (CASE | {"after": [field("a", unit="x" * 65)]}, "1 to 64"),
        (CASE | {"after": [field(f"f{n}") for n in range(5001)]}, "5000"),
        (CASE | {"consumers": [consumer(f"c{n}", field("a")) for n in range(1001)]}, "1000"),
        (CASE | {"consumers": [consumer("c", field("a"))] * 2}, "'c' is repeated"),
        (CASE | {"consumers": [consumer("c", field("a"), additional="true")]}, "allowAdditionalFields"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "case",
)
def test_an_invalid_case_is_refused(project, text, cause):
    result = project.cli("impact", stdin=text if isinstance(text, str) else json.dumps(text), status=2)
    assert (result.stdout, result.stderr.startswith("invalid input: "), cause in result.stderr) == ("", True, True)


def test_a_case_at_the_limits_is_judged(project):
    fields = [field(f"f{n}") for n in range(5000)]
    case = {"before": fields, "after": fields[1:], "consumers": [consumer(f"c{n}", fields[n]) for n in range(1000)]}
    assert judged(project, case)["newlyIncompatible"] == ["c0"]


@pytest.mark.parametrize(("options", "piped"), [((), "\n"), (("--engine", "embedded"), "the rest of a script\n")])
def test_other_input_is_not_taken_for_a_case(project, options, piped):
    project.bundle("a")
    assert "No new break" in project.cli("impact", *options, stdin=piped).stdout
