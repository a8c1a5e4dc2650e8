"""Given rows behave as the real source's would, and existing rows as loaded ones."""

import pytest

JSON = "{type: jsonl, path: absent.jsonl}"
POSTGRES = "{type: postgres, url: '{{ secret:db/url }}', table: orders}"
UPSERT = "mode: upsert\nmerge_keys: id\non_quality_fail: quarantine\nquality_rules: {not_null: status}"
REFUND = """
- name: a refund replaces the payment
  existing: [{id: 1, status: paid}]
  given: {source: [{id: 1, status: refunded}, {id: 2, status: null}]}
  expect: {rows: [{id: 1, status: refunded}], quarantined: 1}
"""


@pytest.mark.parametrize(
    "source",
    [
        "{type: csv, path: 's3://none/{{ parameter:day }}', auth: {access_key_id: '{{ secret:a/b }}'}}",
        "{type: rest_api, request: {url: '{{ secret:api/url }}'}, response: {records_path: data}}",
        "{type: incremental_files, format: json, path: absent}",
        POSTGRES,
        "{type: table, table: main.raw.orders}",
        "{type: sql, query: SELECT * FROM main.raw.orders}",
    ],
)
def test_no_source_secret_or_warehouse_is_needed(tested, source, monkeypatch, tmp_path):
    monkeypatch.setenv("CONTRACTFORGE_ENGINE", "databricks")
    monkeypatch.setenv("CONTRACTFORGE_WAREHOUSE", str(tmp_path / "real"))
    extension = "\nextensions: {databricks: {delta_properties: {delta.enableDeletionVectors: true}}}"
    assert len(tested(source, UPSERT + extension, REFUND)) == 1
    assert not (tmp_path / "real").exists()


@pytest.mark.spark
def test_a_test_runs_on_spark(tested, spark):
    tests = REFUND.replace("quarantined: 1", "quarantined: 1, updated: 1")
    assert len(tested(JSON, UPSERT + "\ntransform: {derive: {code: soundex(status)}}", tests, "--engine", "spark")) == 1


def test_json_rows_keep_their_kinds_of_value(tested):
    tests = """
    - name: values
      given:
        source:
          - {id: 1, price: 1.50, code: "1.50", zip: 007, at: {city: Faro, tags: [a]}, items: [{n: 2}]}
          - {id: 2, items: []}
      expect:
        rows:
          - {id: 2, price: null, at: null, items: [], twice: null}
          - {id: 1, price: 1.5, code: "1.50", zip: "007", at: {tags: [a], city: Faro}, items: [{n: 2}], twice: 3}
    - {name: left out by all, given: {source: [{id: 1}]}, expect: {rows: [{id: 1, price: null, twice: null}]}}
    - {name: empty, existing: [{id: 1, price: 2.5}], given: {source: []}, expect: {rows: [{id: 1}], read: 0}}
    - {name: wider, existing: [{price: 2.5}], given: {source: [{price: 3}]}, expect: {rows: [{price: 2.5}, {price: 3}]}}
    """
    assert len(tested(JSON, "transform: {derive: {twice: 'cast(price as double) * 2'}}", tests)) == 4


def test_a_csvs_rows_and_files_are_read_with_its_schema_and_options(tested, project):
    project.write("fixtures/a.txt", "junk\nid;day;amount\n1;31/01/2026;1,50\n2;-;-\n")
    options = "{header: true, sep: ';', skipRows: 1, decimalSeparator: ',', dateFormat: dd/MM/yyyy, nullValue: '-'}"
    source = (
        f"{{type: csv, path: absent, options: {options}, read: {{schema: 'id int, day date, amount decimal(5,2)'}}}}"
    )
    tests = """
    - name: file
      given: {source: fixtures/a.txt}
      expect: &rows {rows: [{id: 1, day: 2026-01-31, amount: 1.5}, {id: 2, day: null, amount: null}]}
    - {name: as saved, given: {source: [{id: 1, day: 31/01/2026, amount: "1,50"}, {id: 2, day: "-"}]}, expect: *rows}
    - {name: as in YAML, given: {source: [{id: 1, day: 2026-01-31, amount: 1.50}, {id: 2}]}, expect: *rows}
    - {name: bad, given: {source: [{id: x}]}, expect: {error: not a valid int, rows: []}}
    """
    assert len(tested(source, "", tests)) == 4


def test_bad_values_and_ragged_lines_are_quarantined_as_in_a_load(tested, project):
    project.write("ragged.csv", "id,n\n1,2\n3,4,5\n6,7\n")
    source = "{type: csv, path: absent, options: {header: true}, read: {schema: 'id int, n string'}}"
    tests = """
    - name: values
      existing: [{id: 7, n: 1.50}]
      given: {source: [{id: x, n: 1}, {id: 2, n: "#DIV/0!"}, {id: 3, n: 4}]}
      expect: {rows: [{id: 7, n: 1.5}, {id: 3}], quarantined: 2, breaks: {bad_value: 2}}
    - {name: line, given: {source: ragged.csv}, expect: {rows: [{id: 1}, {id: 6}], quarantined: 1}}
    """
    assert len(tested(source, "on_bad_value: quarantine\ntransform: {cast: {n: 'decimal(4,2)'}}", tests)) == 2


def test_a_databases_rows_are_typed(tested, project):
    project.write("rows.csv", "id,day,note\n1,2026-01-31,\n")
    tests = """
    - name: inferred
      given: {source: [{id: 1, day: 2026-01-31}]}
      expect: {rows: [{kind: date}]}
    - {name: file, given: {source: rows.csv}, expect: {rows: [{kind: date, note: null}]}}
    - name: stated
      given:
        source:
          schema: id int, day timestamp, big decimal(30,2), m map<string,int>
          rows: [{day: 2026-01-31T01:00:00+01:00, big: 1234567890123456789012.50, m: {b: 2, a: 1}}]
      expect: {rows: [{id: null, kind: timestamp, day: 2026-01-31, big: 1234567890123456789012.5, m: {a: 1, b: 2}}]}
    """
    kind = "if(length(cast(day as string)) = 10, 'date', 'timestamp')"
    assert len(tested(POSTGRES, f'transform: {{derive: {{kind: "{kind}"}}}}', tests)) == 3


def test_a_saved_answer_of_an_api_is_read_at_its_records_path(tested, project):
    project.write("page.json", '{"data": {"items": [{"id": 1}, {"id": 2}]}, "next": "more"}')
    source = "{type: rest_api, request: {url: '{{ secret:api/url }}'}, response: {records_path: data.items}}"
    assert tested(source, "", "- {name: a, given: {source: page.json}, expect: {rows: [{id: 1}, {id: 2}]}}")


def test_a_query_reads_the_given_tables_in_their_contracts_types(tested, project):
    project.bundle("prices", JSON, "layer: silver\ncolumns: {id: int, price: 'decimal(6,2)', unused: date}")
    query = "SELECT o.id, cast(p.price * o.n AS string) AS total FROM main.raw.orders o "
    query += "JOIN {{ table_ref:silver.prices }} p ON p.id = o.id WHERE o.shop = {{ parameter:shop }}"
    tests = """
    - {name: a, given: {orders: [{id: 1, n: 2, shop: a}, {id: 1, n: 3, shop: b}]}, expect: {rows: [{total: "3.00"}]}}
    - {name: other shop, parameters: {shop: b}, given: {raw.orders: [{id: 1, n: 3, shop: b}]}, expect: {inserted: 1}}
    - {name: no prices, given: {main.raw.orders: [{id: 1, n: 1}], prices: []}, expect: {rows: []}}
    """
    top = "parameters: {shop: a}\ngiven: {silver.prices: [{id: 1, price: 1.5}]}\n"
    assert len(tested(f'{{type: sql, query: "{query}"}}', "", tests, top=top)) == 3


def test_existing_rows_skip_the_transforms_and_rules_and_are_current_in_a_history(tested):
    contract = UPSERT.replace("upsert", "historical") + "\ntransform: {standardize: {status: {lower: true}}}"
    tests = """
    - name: a
      now: 2026-02-01T06:00
      existing: [{id: 1, status: PAID}, {id: 2}, {id: 3, status: a, valid_to: 2020-01-01}]
      given: {source: [{id: 1, status: PAID}]}
      expect:
        expired: 1
        rows:
          - {id: 1, status: PAID, is_current: false, valid_from: 1970-01-01, valid_to: 2026-02-01 06:00:00}
          - {id: 1, status: paid, is_current: true, changed_columns: status}
          - {id: 2, status: null, is_current: true}
          - {id: 3, is_current: false}
    """
    assert tested(JSON, contract, tests)


def test_existing_rows_of_a_snapshot_are_active(tested):
    tests = """
    - name: a
      existing: [{id: 1}, {id: 2}]
      given: {source: [{id: 1}]}
      expect: {unchanged: 1, deactivated: 1, rows: [{id: 1, is_active: true}, {id: 2, is_active: false}]}
    """
    source = "{type: jsonl, path: absent, read: {source_complete: true}}"
    assert tested(source, "mode: snapshot_reconcile_soft_delete\nmerge_keys: id", tests)


@pytest.mark.parametrize(
    ("contract", "kept"),
    [
        ("", "{id: 1}, {id: 9}, "),
        ("mode: upsert\nmerge_keys: id\ndetect_deletes: true\ndelete_when: id < 0", "{id: 1}, "),
    ],
)
def test_existing_rows_set_the_watermark_and_a_new_row_at_it_still_loads(tested, contract, kept):
    tests = f"""
    - name: a
      existing: [{{id: 1, at: 1}}, {{id: 9, at: 1}}, {{id: 2, at: 5}}]
      given: {{source: [{{id: 1, at: 1}}, {{id: 2, at: 5}}, {{id: 3, at: 5}}, {{id: 4, at: 6}}, {{id: 5, at: 2}}]}}
      expect: {{inserted: 2, already_loaded: 3, rows: [{kept}{{id: 2}}, {{id: 3}}, {{id: 4}}]}}
    """
    assert tested(JSON, f"watermark_columns: at\n{contract}", tests)


def test_rows_name_their_file_and_folders_and_the_windows_to_load(tested, project):
    source = "{type: jsonl, path: absent, read: {file_column: file, folder_columns: {day: date}}}"
    project.write("in/day=2026-01-02/a.jsonl", '{"id": 1}\n')
    tests = """
    - name: by the rows
      given: {source: &two [{id: 1, day: 2026-01-02, file: a.jsonl}, {id: 2, day: 2026-01-03}]}
      expect: {inserted: 2, rows: [{id: 1, file: day=2026-01-02/a.jsonl}, {id: 2, day: 2026-01-03}]}
    - {name: by the time, now: 2026-01-03T12:00, given: {source: *two}, expect: {rows: [{id: 1}]}}
    - {name: by a range, window: {from: 2026-01-03, to: 2026-01-04}, given: {source: *two}, expect: {rows: [{id: 2}]}}
    - {name: folder, given: {source: in}, expect: {rows: [{id: 1, day: 2026-01-02, file: day=2026-01-02/a.jsonl}]}}
    """
    contract = "mode: replace\nexecution: {window: {column: day, every: 1 day, start: 2020-01-01}}"
    assert len(tested(source, contract, tests)) == 4


def test_a_query_that_selects_its_window_loads_those_of_the_given_rows(tested):
    query = "SELECT * FROM main.raw.events WHERE at >= {{ parameter:window_start }} AND at < {{ parameter:window_end }}"
    contract = "mode: replace\nexecution: {window: {column: at, every: 1 day, start: 2020-01-01}}"
    tests = "- {name: a, given: {events: [{at: 2026-01-02 10:00:00}]}, expect: {inserted: 1}}"
    assert tested(f'{{type: sql, query: "{query}"}}', contract, tests)


def test_an_aggregate_that_follows_its_input_is_computed_whole(tested):
    source = "{type: sql, query: 'SELECT day, sum(n) AS n FROM main.raw.sales GROUP BY day'}"
    contract = "mode: replace\nreplace_by: day\nrefresh: {changed_in: main.raw.sales, by: {day: day}}"
    tests = """
    - name: a
      existing: [{day: 2026-01-01, n: 9}]
      given: {sales: [{day: 2026-01-02, n: 1}, {day: 2026-01-02, n: 2}]}
      expect: {rows: [{day: 2026-01-02, n: 3}]}
    """
    assert tested(source, contract, tests)


def test_existing_rows_may_have_a_columns_former_name(tested):
    tests = "- {name: a, existing: [{mail: x}], given: {source: [{id: 2}]}, expect: {rows: [{email: x}, {id: 2}]}}"
    assert tested(JSON, "columns: {id: bigint, email: {type: string, renamed_from: mail}}", tests)


def test_the_rules_on_the_whole_load_see_the_given_tables_time_and_earlier_loads(tested):
    contract = """
    mode: overwrite
    on_quality_fail: quarantine
    quality_rules:
      references: {columns: who, table: main.crm.people, to: id}
      freshness: {column: at, max_age: 1 day}
      max_drop_ratio: 0.5
      queries: {name: banned, query: "SELECT 1 FROM {{ this }} t JOIN main.crm.banned b ON b.id = t.who"}
    """
    tests = """
    - {name: passes, existing: [], earlier_reads: [3], expect: {rows: [{who: 1}], breaks: {references: 1}}}
    - {name: stale, now: 2026-01-03T00:01, expect: {fails: freshness}}
    - {name: short, existing: [], earlier_reads: [9, 5], expect: {fails: max_drop_ratio}}
    - {name: banned, given: {banned: [{id: 1}]}, expect: {fails: banned}}
    """
    top = "now: 2026-01-02\ngiven: {people: [{id: 1}], banned: [], source: [{who: 1, at: 2026-01-01}, {who: 2}]}\n"
    assert len(tested(JSON, contract, tests, top=top)) == 4
    [found] = tested(JSON, contract, tests, top=top.replace("people: [{id: 1}], ", ""), status=2).values()
    assert "the load reads main.crm.people; give its rows" in found["message"]


def test_a_mistyped_column_cant_make_a_test_pass(tested):
    tests = """
    - {name: swapped, given: {source: [{nmae: a}]}, expect: {fails: not_null}}
    - {name: no space, given: {source: [{name:a}]}, expect: {fails: not_null}}
    - {name: existing, existing: [{nam: a}], given: {source: [{name: a}]}, expect: {inserted: 1}}
    - {name: both real, given: {source: [{names: a, name: null}]}, expect: {fails: not_null}}
    - {name: numbered, given: {source: [{name2: a}]}, expect: {fails: not_null}}
    """
    found = tested(JSON, "quality_rules: {not_null: [name]}", tests, status=2)
    refused = [name for name, each in found.items() if "no row gives 'name'" in (each["message"] or "")]
    assert refused == ["swapped", "no space", "existing"]
    assert found["both real"]["status"] == found["numbered"]["status"] == "PASSED"


def test_what_a_test_would_ignore_is_refused(tested):
    source = "{type: sql, query: 'SELECT id FROM main.a.b WHERE id > {{ parameter:least }}'}"
    tests = """
    - {name: a, parameters: {laest: 1}, given: {b: []}, expect: {read: 0}}
    - {name: b, given: {source: [], b: []}, expect: {read: 0}}
    """
    [found] = tested(source, "", tests, status=2).values()
    assert "Did you mean 'least'?" in found["message"]
    assert "given.b: would not be read" in found["message"]
    [found] = tested(JSON, "", "- {name: a, given: {source: []}, expect: {read: 0, rows: }}", status=2).values()
    assert "write rows: [] to expect none" in found["message"]


def test_an_existing_row_that_is_not_current_has_ended(tested):
    tests = "- {name: a, existing: [{id: 1, is_current: false}], given: {source: [{id: 1}]}, expect: {inserted: 1}}"
    assert tested(JSON, "mode: scd2_historical\nmerge_keys: id", tests)


def test_earlier_reads_are_the_windows_before_the_tested_one(tested):
    contract = """
    transform: {cast: {day: date}}
    execution: {window: {column: day, every: 1 day, start: 2020-01-01}}
    quality_rules: {max_drop_ratio: 0.5}
    """
    given = "existing: [], given: {source: [{day: 2020-01-02}]}"
    assert tested(
        JSON, contract, f"- {{name: a, {given}, earlier_reads: [9, 5, 1], expect: {{fails: max_drop_ratio}}}}"
    )
