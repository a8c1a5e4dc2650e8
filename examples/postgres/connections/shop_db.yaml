# yaml-language-server: $schema=../../../schemas/connection.schema.json
# The host may carry a port, as in 127.0.0.1:5432. In a Compose stack it is the database's service name.
type: connector
connector: postgres
system: shop
options:
  url: "jdbc:postgresql://{{ secret:shop_db/host }}/shop"
  driver: org.postgresql.Driver
auth:
  type: basic
  username: "{{ secret:shop_db/login }}"
  password: "{{ secret:shop_db/password }}"
read:
  fetchsize: 10000
