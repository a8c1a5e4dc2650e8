"""A strict stand-in for a Databricks workspace, on loopback, that behaves as the public documentation says."""
