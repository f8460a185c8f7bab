"""Runs users' code in a process that can be killed."""
