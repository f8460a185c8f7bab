"""How much the swarm risks, and how far it aims, given its record."""

from steadyhand.model.position import TrackRecord


def win_rate(record: TrackRecord) -> float:
    """Returns the win rate as if five wins and five losses came first, so that a short run moves it little."""
    return max(0.25, (record.wins + 5) / (record.trades + 10))


def performance_fraction(win_rate: float, drawdown: float, sharpe: float) -> float:
    return win_rate * (1 - min(drawdown, 0.5)) * (0.5 + 0.5 * min(1.0, max(0.0, sharpe / 2)))


def risk_fraction(record: TrackRecord) -> float:
    return min(0.02, max(0.002, performance_fraction(win_rate(record), record.drawdown, record.sharpe)))


def reward_to_risk(record: TrackRecord) -> float:
    return min(5.0, 1 / (1 - win_rate(record)))
