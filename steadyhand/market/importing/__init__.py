"""Candles and funding rates from files that other programs wrote."""
