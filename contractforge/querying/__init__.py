"""Read-only SQL over the warehouse."""
