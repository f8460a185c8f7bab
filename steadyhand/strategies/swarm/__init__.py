"""Six agents that each give a z-score, and the strategy that combines them."""

from steadyhand.strategies.swarm.strategy import Swarm

__all__ = ["Swarm"]
