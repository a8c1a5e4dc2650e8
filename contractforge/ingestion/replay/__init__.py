"""Replaying the quarantine: `waiting_rows` finds the rows, and `attempt` loads the ones that now pass."""
