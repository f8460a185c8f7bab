"""Gains by lot, worked out from a desk's journal."""
