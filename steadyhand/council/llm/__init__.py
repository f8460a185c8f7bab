"""Asking language models, and accounting for every call."""
