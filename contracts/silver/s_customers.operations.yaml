# yaml-language-server: $schema=../../schemas/operations.schema.json
ownership:
  business_owner: sales-operations
  steward: crm-stewards
criticality: high
freshness_sla_minutes: 1500
alert_on_failure: true
runbook_url: https://example.org/runbooks/crm-customers
