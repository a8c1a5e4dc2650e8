# yaml-language-server: $schema=../../schemas/annotations.schema.json
policy: fail
table:
  description: One row per customer.
  tags: {domain: crm, contains_pii: "true"}
columns:
  customer_id:
    description: The CRM's own number for the customer.
  full_name:
    description: Name as the customer gave it.
    pii: {type: name, sensitivity: internal}
  email:
    description: Contact address, in lower case.
    pii: {type: email, sensitivity: restricted}
  region:
    description: Sales region.
    aliases: [territory]
