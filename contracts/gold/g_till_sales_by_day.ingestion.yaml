# yaml-language-server: $schema=../../schemas/ingestion.schema.json
description: The pop-up shop's takings for each day. Only the days whose sales have changed are computed again.
source: {type: sql, query_file: till_sales_by_day.sql}
target: {table: g_till_sales_by_day}
layer: gold
mode: replace
replace_by: day
refresh: {changed_in: silver.s_till_sales, by: {day: day}}
grain: day
operations:
  business_owner: retail
