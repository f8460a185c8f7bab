"""The executor and the guard, which turn an approved order into a position with a stop loss."""
