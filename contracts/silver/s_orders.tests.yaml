# yaml-language-server: $schema=../../schemas/tests.schema.json
given:
  silver.s_customers: [{customer_id: 1}]

tests:
  - name: an order gets a typed amount and its month
    given:
      source:
        - {order_id: 1, customer_id: 1, amount: "19.90", status: open, ordered_at: "2026-02-14T09:30:00Z"}
    expect:
      rows: [{order_id: 1, amount: 19.9, ordered_at: 2026-02-14 09:30:00, order_month: 2026-02-01}]

  - name: a refund replaces the payment
    existing: [{order_id: 1, customer_id: 1, amount: 20, status: paid}]
    given:
      source:
        - {order_id: 1, customer_id: 1, amount: 20, status: refunded}
        - {order_id: 2, customer_id: 1, amount: 0, status: paid}
    expect:
      rows: [{order_id: 1, status: refunded}]
      updated: 1
      breaks: {amount_is_positive: 1}

  - name: a cancelled order is deleted, and a test order never arrives
    existing:
      - {order_id: 1, customer_id: 1, status: open}
      - {order_id: 2, customer_id: 1, status: open}
      - {order_id: 3, customer_id: 1, status: open}
      - {order_id: 4, customer_id: 1, status: open}
    given:
      source:
        - {order_id: 1, status: cancelled}
        - {order_id: 5, customer_id: 1, amount: 5, status: test}
    expect: {rows: [{order_id: 2}, {order_id: 3}, {order_id: 4}], deleted: 1, filtered: 1}

  - name: an order of an unknown customer is quarantined
    given:
      source: [{order_id: 1, customer_id: 99, amount: 20, status: paid}]
    expect: {rows: [], breaks: {references: 1}}

  - name: a feed that cancels too many orders stops the load
    existing:
      - {order_id: 1, customer_id: 1, status: open}
      - {order_id: 2, customer_id: 1, status: open}
    given:
      source: [{order_id: 1, status: cancelled}]
    expect: {fails: max_removed_ratio, rows: [{order_id: 1}, {order_id: 2}]}
