name: local
evidence: {catalog: main, schema: ops}
