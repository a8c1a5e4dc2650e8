"""Databases: PostgreSQL on either engine, and others through Spark's JDBC reader."""
