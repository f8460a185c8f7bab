"""Headlines for the council, never from later than the bar."""
