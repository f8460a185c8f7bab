"""The agents that analyse the market, and the strategies that propose trades."""
