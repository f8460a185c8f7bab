"""Risk: the rules that every entry must pass, the loss limits, and the checks on what a venue reports."""
