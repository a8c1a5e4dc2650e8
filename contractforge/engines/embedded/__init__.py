"""DuckDB computes and delta-rs stores: one machine, no JVM, no server."""
