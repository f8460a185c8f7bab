"""Storage: Postgres for a desk, and memory for a backtest."""
