"""Telling the owner. It reads what the desk has stored, so no trade ever waits for it."""
