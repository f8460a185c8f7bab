"""Small values for tests of the council's parts."""

import zlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np

from steadyhand.council.lessons.embeddings import DIMENSIONS
from steadyhand.council.styles import Pitch
from steadyhand.model.position import TrackRecord, Trade
from steadyhand.strategies.strategy import View

NOW = datetime(2024, 11, 1, tzinfo=UTC)
BAR = timedelta(hours=4)
RISING = {
    "direction": 1,
    "strength": 0.75,
    "atr": 1,
    "ema_fast": 99.5,
    "ema_mid": 99,
    "ema_slow": 98,
    "volume_ratio": 1,
}


def view(close=100.0, position=None):
    others = {"technical": RISING, "regime": {"trend": 1.0, "volatility": 0.0}}
    return View("BTC/USDT", NOW, close, {}, others, position, TrackRecord(), 0.01, 1.0, "risk_on")


def long(price=100.0, confidence=0.9, **changes):
    return Pitch("LONG", confidence, "it goes up", **{"stop": price * 0.9, "target": price * 1.4, **changes})


def short(price=100.0, confidence=0.9):
    return Pitch("SHORT", confidence, "it goes down", stop=price * 1.1, target=price * 0.6)


HOLD, CLOSE = Pitch("HOLD", 0.9, "wait and see"), Pitch("CLOSE", 0.9, "get out")


def trade(bar=0, pnl=-50):
    closed, one = NOW + bar * BAR, Decimal(1)
    prices = map(Decimal, (1000, 1002 + pnl, 950))
    return Trade(
        "BTC/USDT", "council", 1, closed - BAR, closed, f"e{bar}", one, *prices, Decimal(pnl), 2 * one, pnl / 10, "stop"
    )


def word_counts(texts):
    """Stands in for the embedding model where a test is about something else, and must run without a download."""
    vectors = np.zeros((len(texts), DIMENSIONS), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.split():
            vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return list(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
