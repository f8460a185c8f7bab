"""The data types that every other part uses: candles, signals, orders, fills and positions."""
