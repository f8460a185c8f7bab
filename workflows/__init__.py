"""Temporal workflows: the desk, its cycles and its order sagas."""
