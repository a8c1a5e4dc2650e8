# yaml-language-server: $schema=../../../schemas/ingestion.schema.json
description: Order lines, read from where the last run stopped, in four parts at once.
source:
  type: connection
  connection_path: project://connections/shop_db.yaml
  table: public.order_lines
  read: {partition_column: line_id, lower_bound: 1, upper_bound: 1000, num_partitions: 4}
target: {table: b_order_lines}
mode: upsert
merge_keys: line_id
watermark_columns: updated_at
# A transaction that began earlier may commit after a run has read past its time.
watermark_lookback: 1 hour
quality_rules:
  expressions:
    - {name: quantity_is_positive, expression: quantity > 0}
