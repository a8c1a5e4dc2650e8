"""Databases as sources: PostgreSQL, MySQL, SQLite, any SQLAlchemy dialect, and Spark's JDBC reader."""
