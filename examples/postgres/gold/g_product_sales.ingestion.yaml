# yaml-language-server: $schema=../../../schemas/ingestion.schema.json
description: What each product has sold.
source:
  type: sql
  query: |
    SELECT p.name, sum(l.quantity) AS units, sum(l.quantity * p.price) AS revenue
    FROM {{ table_ref:bronze.b_order_lines }} AS l
    JOIN {{ table_ref:bronze.b_products }} AS p ON p.product_id = l.product_id
    GROUP BY p.name
target: {table: g_product_sales}
layer: gold
mode: overwrite
grain: name
