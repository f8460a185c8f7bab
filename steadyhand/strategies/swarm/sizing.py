"""How much the swarm risks, and how far it aims, given its record."""

from math import sqrt

from steadyhand.model.position import TrackRecord

LEAST_SHARPE_TRADES = 10


def win_rate(record: TrackRecord) -> float:
    """Returns the win rate as if five wins and five losses came first, so that a short run moves it little."""
    return max(0.25, (record.wins + 5) / (record.trades + 10))


def record_sharpe(record: TrackRecord) -> float:
    """Returns the Sharpe ratio over the whole record, which is 2 when the mean trade is two standard errors above zero.

    That of a single trade stays within a few hundredths of zero, where the bonus would never be felt.
    """
    return record.sharpe * sqrt(record.trades) if record.trades >= LEAST_SHARPE_TRADES else 0.0


def performance_fraction(win_rate: float, drawdown: float, sharpe: float) -> float:
    return win_rate * (1 - min(drawdown, 0.5)) * (0.5 + 0.5 * min(1.0, max(0.0, sharpe / 2)))


def risk_fraction(record: TrackRecord, scale: float = 1.0) -> float:
    """Returns the share of equity to risk at full strength.

    The performance fraction is never under 0.0625, so the record counts only with a `scale` well under 1.
    """
    fraction = performance_fraction(win_rate(record), record.drawdown, record_sharpe(record))
    return min(0.02, max(0.002, scale * fraction))


def reward_to_risk(record: TrackRecord) -> float:
    return min(5.0, 1 / (1 - win_rate(record)))
