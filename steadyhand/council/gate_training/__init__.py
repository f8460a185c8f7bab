"""Training the council's `ppo` gate, and judging it on later data."""
