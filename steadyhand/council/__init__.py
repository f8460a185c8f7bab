"""The stages of the council, which the cycle and the backtest share."""
