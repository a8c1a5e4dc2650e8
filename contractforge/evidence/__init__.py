"""The control tables."""
