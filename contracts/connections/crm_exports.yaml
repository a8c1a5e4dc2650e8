# yaml-language-server: $schema=../../schemas/connection.schema.json
# What all of the CRM's CSV exports have in common. Each bundle adds its own path.
type: connector
connector: csv
system: crm
options:
  header: true
  encoding: utf-8
