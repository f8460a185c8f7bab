"""Backtests and the studies built on them."""
