# yaml-language-server: $schema=../../schemas/project.schema.json
name: shop
description: Products and orders from a shop's PostgreSQL database. All of the data is made up.

connections:
  shop_db: connections/shop_db.yaml

defaults:
  schemas: {bronze: shop_bronze, gold: shop_gold}
