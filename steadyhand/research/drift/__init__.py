"""Sets a desk against the backtest of the same days, and explains the gap in profit."""
