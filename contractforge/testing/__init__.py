"""Tests of a contract: given rows go through the real load in a scratch warehouse. Start at `runner.py`."""
