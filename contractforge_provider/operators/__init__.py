"""One operator for each step. Each is a thin caller of the library."""
