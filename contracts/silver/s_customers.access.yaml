# yaml-language-server: $schema=../../schemas/access.schema.json
access_policy: {mode: apply, on_drift: warn, revoke_unmanaged: false}
writer_exempt: true
grants:
  - {principal: crm-analysts, privileges: [SELECT]}
  - {principal: support-emea, privileges: [SELECT]}
row_filters:
  - {name: by_region, function: main.security.by_region, columns: [region]}
column_masks:
  - {column: email, function: main.security.mask_email}
expect:
  - {principal: ana@example.org, unmasked: [email]}
  - {principal: sam@example.org, masked: [email], rows: region = 'EMEA'}
  - {principal: support-emea-interns, can_read: false}
