# yaml-language-server: $schema=../../../schemas/ingestion.schema.json
description: Every product. One that leaves the database becomes inactive here.
source:
  type: connection
  connection_path: project://connections/shop_db.yaml
  table: public.products
  read: {source_complete: true}
target: {table: b_products}
mode: snapshot_reconcile_soft_delete
merge_keys: product_id
