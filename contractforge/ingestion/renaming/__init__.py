"""Renaming and dropping a table's columns in a load, and reading what was stored under their former names."""
