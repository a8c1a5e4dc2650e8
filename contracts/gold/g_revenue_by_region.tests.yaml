# yaml-language-server: $schema=../../schemas/tests.schema.json
tests:
  - name: only paid orders count
    given:
      silver.s_customers:
        - {customer_id: 1, region: EMEA}
        - {customer_id: 2, region: AMER}
      silver.s_orders:
        - {customer_id: 1, order_month: 2026-01-01, amount: 10.10, status: paid}
        - {customer_id: 1, order_month: 2026-01-01, amount: 0.20, status: paid}
        - {customer_id: 2, order_month: 2026-01-01, amount: 99, status: refunded}
    expect:
      rows: [{region: EMEA, order_month: 2026-01-01, orders: 2, revenue: 10.30}]
