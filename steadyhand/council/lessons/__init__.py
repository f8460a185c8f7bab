"""What the council has learned: lessons from closed trades, and the policies of its gate."""
