"""What runs a contract. Each engine reads sources, answers queries and commits writes, and nothing more."""
