from datetime import date
from decimal import Decimal

from contractforge.errors import ContractError, DataError
from tests.projects import outcomes


def test_transforms_apply_in_the_order_of_work(lab):
    rows = [
        {"Id": "1", "Full Name": "  ana \t  LIMA ", "qty": " 2 ", "day": "2024-02-29", "dropped": 1, "net (eur)": ""},
        {"Id": "2", "Full Name": "bo", "qty": "0", "day": "2024-03-01", "dropped": 1, "net (eur)": "x"},
    ]
    result = lab.load(
        rows,
        select_columns=["id", "Full Name", "qty", "day", "net (eur)"],
        column_mapping={"full name": "name"},
        transform={
            "cast": {"qty": "int", "day": "date"},
            "standardize": {"name": ["normalize_whitespace", "trim", "lower"], "net_eur_": "empty_as_null"},
            "derive": {"price": "qty * 1.25", "price_again": "price", "qty": "qty + 1"},
            "composite_keys": {"key": ["id", "net_eur_", "day"]},
        },
        filter_expression="price > 0",
    )
    assert outcomes(result) == {"inserted": 1, "filtered": 1}
    assert lab.rows() == [
        {
            "Id": "1",
            "name": "ana lima",
            "qty": 3,
            "day": date(2024, 2, 29),
            "net_eur_": None,
            "price": Decimal("2.50"),
            "price_again": Decimal("2.50"),
            "key": "1||2024-02-29",
        }
    ]
    assert lab.types()["price"] == "decimal(14,2)"
    assert "'net (eur)' is stored as 'net_eur_'" in result.warnings[0]


def test_deduplicate_sorts_a_bare_column_descending_and_settles_ties_by_value(lab):
    rows = [{"k": 1, "at": 1, "v": "old"}, {"k": 1, "at": None, "v": "undated"}]
    rows += [{"k": 1, "at": 2, "v": "a"}, {"k": 1, "at": 2, "v": "b"}]
    for given in (rows, rows[::-1]):
        result = lab.load(given, mode="overwrite", transform={"deduplicate": {"keys": "k", "order_by": "at"}})
        assert (lab.rows("v"), outcomes(result)) == ([("b",)], {"inserted": 1, "deduplicated": 3})


def test_a_failed_cast_names_its_column_and_withholds_the_value(lab, capfd):
    error = lab.refuses(
        [{"ok": "1", "age": "ana@example.org"}],
        "transform.cast.age: a value is not a valid int",
        transform={"cast": {"ok": "int", "age": "int"}},
    )
    assert isinstance(error, DataError)
    assert "ana@" not in repr(dict(error.result)) + lab.all_evidence_but_quarantine() + "".join(capfd.readouterr())


def test_a_filter_that_is_no_condition_is_a_contract_error(lab):
    assert isinstance(
        lab.refuses([{"id": 1}], "filter_expression: expected a condition", filter_expression="id + 1"), ContractError
    )


def test_parameters_and_odd_names_stay_data(lab):
    awkward = "x' OR '1'='1 \\ ${env:HOME}"
    rows = [{"a-b": awkward, "it's": 1, "x.y": 1, 'q"': 1}, {"a-b": "other", "it's": 2, "x.y": 2, 'q"': 2}]
    contract = {
        "mode": "upsert",
        "merge_keys": "a-b",
        "filter_expression": "`a-b` = {{ parameter:p }}",
        "parameters": {"p": awkward},
    }
    lab.load(rows, **contract)
    assert outcomes(lab.load([rows[0] | {"it's": 5, "x.y": 6, 'q"': 7}], **contract)) == {"updated": 1}
    assert lab.rows("a-b", "it's", "x.y", 'q"') == [(awkward, 5, 6, 7)]


def test_exact_cast_sets_aside_what_a_cast_would_round_or_cut(lab):
    columns = {  # the type, a value that it holds, and one that it would alter
        "whole": ("int", "2D", "1.5D"),
        "cents": ("decimal(9,2)", "0.1D", "1.005D"),
        "fewer": ("decimal(9,1)", "1.50", "1.55"),
        "text": ("decimal(9,2)", "'1.5e1'", "'1.005'"),
        "tiny": ("decimal(9,2)", "'1e-2'", "'1e-5'"),
        "day": ("date", "timestamp'2026-01-01'", "timestamp'2026-01-01 10:00:00'"),
        "big": ("double", "9007199254740992", "9007199254740993"),
        "small": ("float", "0.1D", "1e300D"),
        "flag": ("boolean", "1", "2"),
    }
    values = [
        f"CASE id WHEN {at} THEN {altered} WHEN -1 THEN NULL ELSE {held} END AS {name}"
        for at, (name, (_, held, altered)) in enumerate(columns.items())
    ]
    ids = ", ".join(map(str, range(-2, len(columns))))
    source = {"type": "sql", "query": f"SELECT id, {', '.join(values)} FROM (SELECT explode(array({ids})) AS id)"}
    transform = {"cast": {name: each[0] for name, each in columns.items()}, "exact_cast": True}
    result = lab.load(source, transform=transform, on_bad_value="quarantine")
    assert outcomes(result) == {"inserted": 2, "quarantined": len(columns)}
    assert sorted(row["id"] for row in lab.rows()) == [-2, -1]
