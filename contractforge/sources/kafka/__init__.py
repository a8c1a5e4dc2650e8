"""Kafka topics. One client reads them for every engine, and the offsets are kept in the ledger."""
