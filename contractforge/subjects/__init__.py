"""The people whom a contract's `subjects` identify: their keyed hashes, and finding their rows by hash."""
