"""Spark SQL to DuckDB SQL that gives Spark's answer, or a refusal. Imports no engine."""

from contractforge.engines.embedded.translation.allowed import refusals
from contractforge.engines.embedded.translation.queries import Translation, translate
from contractforge.engines.embedded.translation.syntax import SESSION_SETUP, duckdb_type, quote_name, quote_text

__all__ = ["SESSION_SETUP", "Translation", "duckdb_type", "quote_name", "quote_text", "refusals", "translate"]
