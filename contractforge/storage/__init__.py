"""Where tables live: opening, creating and describing them, and the small reads and writes of evidence."""
