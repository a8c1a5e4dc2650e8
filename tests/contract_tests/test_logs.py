"""Given rows of a source that reads a log are its changes."""

import pytest

POSTGRES = "{type: postgres_cdc, url: '{{ secret:db/url }}', table: orders}"
KAFKA = "{type: kafka_available_now, bootstrap_servers: '{{ secret:k/servers }}', topic: prices"
DEBEZIUM = KAFKA + ", envelope: debezium, read: {schema: 'id int, v string'}}"
PARSED = """
shape:
  parse_json: [{column: value, cast_input: STRING, schema: price int, alias: body}]
  columns: {key: {alias: sku, cast: string}, body.price: price, topic: topic, offset: offset}
on_bad_value: quarantine
"""


@pytest.mark.parametrize("source", [POSTGRES, DEBEZIUM])
def test_a_mirror_applies_the_changes_in_order(tested, source):
    tests = """
    - name: changes
      given: {source: [{id: 1, __change: delete}, {id: 2, v: c}, {id: 2, v: d}, {id: 3, v: skipped}]}
      existing: [{id: 1, v: a}, {id: 2, v: b}, {id: 3, v: c}, {id: 4, v: stays}]
      expect: {rows: [{id: 2, v: d}, {id: 4, v: stays}], deleted: 2, deduplicated: 1}
    - name: only a deletion
      given: {source: [{id: 1, __change: Delete}]}
      existing: [{id: 1, v: a}, {id: 2, v: b}]
      expect: {rows: [{id: 2, v: b}]}
    - name: a truncate
      given: {source: [{id: 5, v: e}, {__change: truncate}, {id: 6, v: f}]}
      existing: [{id: 1, v: a}]
      expect: {rows: [{id: 6, v: f}]}
    - name: none
      given: {source: []}
      existing: [{id: 1, v: a}]
      expect: {rows: [{id: 1, v: a}], read: 0}
    """
    assert len(tested(source, "mode: upsert\nmerge_keys: id\nfilter_expression: v <> 'skipped'", tests)) == 4


def test_a_history_has_a_version_for_each_transaction(tested):
    tests = """
    - name: versions
      now: 2026-03-01
      existing: [{id: 1, v: a}]
      given:
        source:
          - {id: 1, v: b}
          - {id: 1, v: uncommitted, __change_position: 7}
          - {id: 1, v: c, __change_position: 7, __changed_at: 2026-03-02}
      expect:
        rows:
          - {v: a, valid_to: 2026-03-01}
          - {v: b, valid_from: 2026-03-01, valid_to: 2026-03-02}
          - {v: c, is_current: true}
    """
    assert len(tested(POSTGRES, "mode: historical\nmerge_keys: id", tests)) == 1


def test_an_append_keeps_the_changes(tested):
    tests = """
    - name: changes
      existing: [{id: 9, v: z}]
      given: {source: [{id: 1, v: a}, {id: 1, __change: delete}]}
      expect: {rows: [{id: 9}, {v: a, __change: insert}, {id: 1, __change: delete, __change_position: 1}]}
    """
    assert len(tested(POSTGRES, "mode: append", tests)) == 1


def test_messages_apply_in_order_and_a_tombstone_deletes(tested):
    tests = """
    - name: messages
      existing: [{sku: a, price: 1}]
      given: {source: [{key: b, value: {price: 2}}, {key: a}, {key: b, value: '{"price": 3}'}, {key: c, value: bad}]}
      expect: {rows: [{sku: b, price: 3, topic: prices, offset: 2}], deleted: 1, quarantined: 1}
    """
    assert len(tested(KAFKA + "}", f"mode: upsert\nmerge_keys: sku{PARSED}", tests)) == 1


@pytest.mark.parametrize(
    ("source", "row", "message"),
    [
        (POSTGRES, "{id: 1, __change: remove}", "__change: expected one of snapshot, insert, update, delete, truncate"),
        (POSTGRES, "{id: 1, _change: delete}", "no row gives '__change'"),
        (DEBEZIUM, "{id: 1, w: a}", "the source has no such column"),
        (KAFKA + "}", "{vaule: a}", "a message has no such column. Did you mean 'value'?"),
    ],
)
def test_a_row_that_no_log_could_have_makes_the_test_invalid(tested, source, row, message):
    tests = f"- {{name: t, given: {{source: [{row}]}}, expect: {{read: 1}}}}"
    assert message in tested(source, "mode: append", tests, status=2)["t"]["message"]
