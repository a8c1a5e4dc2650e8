"""Spark's recorded answers, which need no Spark to check."""

import json
from datetime import date, datetime
from pathlib import Path

import pytest

from tests.translation.samples import Embedded

RECORDED = json.loads(Path(__file__).with_name("recorded_answers.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def embedded():
    return Embedded({"t": RECORDED["input"]})


@pytest.mark.parametrize(("expression", "sql_type", "expected"), RECORDED["cases"])
def test_an_expression_has_the_recorded_type_and_value(embedded, expression, sql_type, expected):
    answer = embedded.answer(f"SELECT {expression} AS result FROM t")
    [[value]] = answer["rows"]
    if isinstance(value, date):
        value = str(value.replace(tzinfo=None) if isinstance(value, datetime) else value)
    elif isinstance(expected, float):
        value = round(float(value), 6)

    assert (answer["types"], value) == ([sql_type], expected)
