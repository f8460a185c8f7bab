"""Processes: the worker, and the local Temporal and Postgres."""
