"""What can differ between the engines under on_bad_value: quarantine. tests/ingestion/test_bad_rows.py has the rest."""

import json
from datetime import date
from decimal import Decimal

from tests.projects import outcomes
from tests.steps_on import replayed

ORDERS = (
    "id,amount,day,n\n"
    "1,1.50,2024-01-31,1\n"
    "2,N/A,2024-02-01,2\n"
    "3,3.00,2024-02-30,3\n"
    "4,4.00,2024-02-02,3000000000\n"
    "5,5.00\n"
    '6,"6.00",2024-02-03,6,surplus\n'
    "7,7.005,2024-02-04,7\n"
)


def test_a_bad_value_or_a_ragged_line_costs_one_row_which_a_mended_contract_replays(lab):
    def contract(n, **options):
        read = {"schema": "id int, amount decimal(9,2), day date, n string"}
        source = lab.file("orders.csv", ORDERS, options={"header": True, **options}, read=read)
        widening = {"databricks": {"allow_type_widening": True}}
        return source, {"on_bad_value": "quarantine", "transform": {"cast": {"n": n}}, "extensions": widening}

    source, keys = contract("int")
    result = lab.load(source, **keys)
    assert (outcomes(result), result.quality_status) == ({"inserted": 1, "quarantined": 6}, "QUARANTINED")
    held = {reason: json.loads(text) for reason, text in lab.evidence("quarantine", "error_reason", "record_payload")}
    assert held["orders.csv: day is not a valid date"]["day"] == "2024-02-30"
    assert held["orders.csv: n is not a valid int"]["n"] == "3000000000"
    assert held["orders.csv:6: expected 4 fields, found 2"]["__cf_text"] == "5,5.00"
    assert held["orders.csv:7: expected 4 fields, found 5"]["__cf_text"] == '6,"6.00",2024-02-03,6,surplus'
    [(name, count, message)] = lab.evidence("quality", "rule_name", "failed_count", "message")
    assert (name, count) == ("bad_value", 6)
    assert "amount is not a valid decimal(9,2); day is not a valid date" in message
    assert "N/A" not in lab.all_evidence_but_quarantine()

    source, keys = contract("bigint", nullValue="N/A")
    assert outcomes(replayed(lab, source=source, **keys)) == {"inserted": 2, "quarantined": 4}
    assert lab.rows("id", "amount", "day", "n") == [
        (1, Decimal("1.50"), date(2024, 1, 31), 1),
        (2, None, date(2024, 2, 1), 2),
        (4, Decimal("4.00"), date(2024, 2, 2), 3000000000),
    ]
    assert len(lab.evidence("quarantine")) == 6


def test_json_lines_nested_values_and_exploded_elements(lab):
    lines = [
        {"id": 1, "sizes": [1], "note": '{"a": 1, "b": "{"}', "items": [{"n": "1"}, {"n": "300"}]},
        {"id": 2, "sizes": [1, "x"], "note": '{"a": 2}', "items": [{"n": "2"}]},
        {"id": 3, "sizes": [], "note": '{"a": "x"}', "items": [{"n": "3"}]},
    ]
    # The brace inside the first line's text must not make the file pass for one document.
    text = "".join(f"{json.dumps(line)}\n" for line in lines) + '{"id": 4, "si\n7\n'
    schema = "id int, sizes array<int>, note string, items array<struct<n:string>>"

    def contract(n):
        shape = {
            "parse_json": [{"column": "note", "schema": "a int"}],
            "arrays": [{"path": "items", "mode": "explode", "alias": "item"}],
            "columns": {"id": "id", "sizes": "sizes", "note.a": "a", "item.n": {"alias": "n", "cast": n}},
        }
        return {
            "on_bad_value": "quarantine",
            "layer": "silver",
            "shape": shape,
            "extensions": {"databricks": {"allow_type_widening": True}},
        }

    source = lab.file("events.jsonl", text, read={"schema": schema})
    assert outcomes(lab.load(source, **contract("tinyint"))) == {"inserted": 1, "quarantined": 5}
    assert lab.evidence("quarantine", "error_reason") == [
        ("events.jsonl: item.n is not a valid tinyint",),
        ("events.jsonl: note is not JSON that fits its schema",),
        ("events.jsonl: sizes is not a valid array",),
        ("events.jsonl:4: the line is not valid JSON",),
        ("events.jsonl:5: the line is not a JSON object",),
    ]
    assert outcomes(replayed(lab, source=source, **contract("int"))) == {"inserted": 1, "quarantined": 4}
    assert lab.rows("id", "sizes", "a", "n") == [(1, [1], 1, 1), (1, [1], 1, 300)]
