"""A PostgreSQL table, followed through its log by logical decoding."""
