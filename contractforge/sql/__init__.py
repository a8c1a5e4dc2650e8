"""Spark SQL as data: its types, its parser, and builders for expression trees. Imports no engine."""
