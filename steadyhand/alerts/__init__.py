"""Alerts to the owner. They are read from what the desk has stored, so no trade ever waits for one."""
