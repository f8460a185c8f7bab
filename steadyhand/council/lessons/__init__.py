"""Lessons from the council's closed trades, which later prompts show."""
