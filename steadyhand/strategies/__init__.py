"""Agents that read the market, and strategies that propose."""
