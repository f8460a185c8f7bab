"""What the desk holds, and how much it should hold."""
