# yaml-language-server: $schema=../../schemas/consumers.schema.json
consumers:
  - id: support-desk
    owner: support-emea
    grain: [customer_id]
    fields:
      - {name: customer_id, type: integer, nullable: false}
      - {name: email, type: string, nullable: false}
