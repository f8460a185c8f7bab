"""From an approved order to a protected position."""
