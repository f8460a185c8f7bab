"""The gates, which weigh the council's traders against each other."""
