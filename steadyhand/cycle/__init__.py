"""The trading cycle: its steps, the agents that carry them out, and its record. Start with `run.py`."""
