# yaml-language-server: $schema=../../schemas/environment.schema.json
name: local
evidence: {catalog: main, schema: ops}
