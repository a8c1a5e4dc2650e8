# yaml-language-server: $schema=../../schemas/ingestion.schema.json
description: The pop-up shop's sales, from one file for each day of its week. A day that is loaded again is replaced.
source:
  type: csv
  path: data/tills
  system: tills
  options: {header: true}
  read:
    folder_columns: {day: date}
    file_column: source_file
target: {table: s_till_sales}
layer: silver
mode: replace
execution:
  window: {column: day, every: 1 day, start: 2026-03-02, end: 2026-03-09}
transform:
  cast: {receipt: bigint, amount: "decimal(12,2)"}
operations:
  business_owner: retail
