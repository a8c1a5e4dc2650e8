from decimal import Decimal

import pyarrow as pa


def test_permissive_adds_columns_and_tolerates_missing_ones(lab):
    lab.load([{"a": 1, "b": "x"}])
    lab.load([{"c": 2.5, "A": 2}])
    assert lab.rows("a", "b", "c") == [(1, "x", None), (2, None, 2.5)]
    assert lab.evidence("schema_changes", "change_type", "column_name", "applied") == [
        ("add_column", "c", True),
        ("missing_column", "b", True),
    ]


def test_additive_only_refuses_a_missing_column_and_strict_any_difference(lab):
    lab.load([{"a": 1, "b": "x"}])
    lab.refuses([{"a": 1}], "lack b", schema_policy="additive_only")
    lab.refuses([{"a": 1, "b": "x", "c": 1}], "c is not in the table", schema_policy="strict")
    lab.load([{"b": "y", "a": 2}], schema_policy="strict")
    assert lab.rows("a", "b") == [(1, "x"), (2, "y")]


def test_a_type_that_fits_is_cast_and_a_wider_decimal_fails_before_the_write(lab):
    def rows(number, amount, decimal):
        return pa.table({"n": pa.array([1], number), "amount": pa.array([Decimal(amount)], decimal)})

    lab.load(rows(pa.int64(), "1.25", pa.decimal128(9, 2)))
    lab.load(rows(pa.int16(), "2.5", pa.decimal128(4, 1)))
    assert lab.rows("amount") == [(Decimal("1.25"),), (Decimal("2.50"),)]
    lab.refuses(
        rows(pa.int64(), "1.255", pa.decimal128(9, 3)), r"decimal\(9,3\), which doesn't fit the table's decimal\(9,2\)"
    )
    assert lab.evidence("schema_changes", "change_type", "applied") == [("type_change", False)]


def test_struct_fields_go_by_name_and_an_all_null_column_fits_any_type(lab):
    lab.load([{"n": 1, "s": {"a": "1", "b": "2"}, "list": [{"a": "1", "b": "2"}]}])
    second = {"n": pa.array([None], pa.string()), "s": [{"b": "4", "a": "3"}], "list": [[{"b": "4"}, None]]}
    lab.load(pa.table(second))
    assert lab.rows("n", "s", "list")[1] == (None, {"a": "3", "b": "4"}, [{"a": None, "b": "4"}, None])


def test_declared_columns_are_enforced(lab):
    columns = {"id": {"type": "decimal(20,0)", "nullable": False}, "name": "string"}
    lab.refuses([{"id": 1, "name": "a", "extra": 1}], "the rows also have extra", columns=columns)
    lab.refuses([{"id": "1", "name": "a"}], "doesn't fit its declared type", columns=columns)
    result = lab.load([{"id": 1, "name": "a"}, {"id": None, "name": "b"}], columns=columns, on_quality_fail="warn")
    assert (lab.types()["id"], result.rows_quarantined) == ("decimal(20,0)", 1)
