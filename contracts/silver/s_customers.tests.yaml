# yaml-language-server: $schema=../../schemas/tests.schema.json
tests:
  - name: the latest row of a customer wins, cleaned
    given:
      source:
        - {customer_id: 1, full_name: Alda, email: old@example.org, region: emea, updated_at: 2026-03-01 09:00:00}
        - {customer_id: 1, full_name: " Alda  Exemplo", email: Alda@Example.org, region: emea, updated_at: 2026-03-02 09:00:00}
    expect:
      rows: [{customer_id: 1, full_name: Alda Exemplo, email: alda@example.org, region: EMEA}]
      deduplicated: 1

  - name: a customer without an address or a known region is quarantined
    given:
      source:
        - {customer_id: 1, email: "", region: emea}
        - {customer_id: 2, email: bruno@example.org, region: mars}
    expect:
      rows: []
      quarantined: 2
      breaks: {email_not_null: 1, region_accepted_values: 1}
