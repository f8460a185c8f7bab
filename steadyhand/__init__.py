"""The trading library."""
