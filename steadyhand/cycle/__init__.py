"""One decision over windows of history, as the desk makes it, and its record."""
