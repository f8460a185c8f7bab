import numpy as np
import pandas as pd
import pytest

from steadyhand.strategies.indicators import deviation, mean, median, rolling
from tests.strategies.markets import walk


@pytest.mark.parametrize("window", [2, 7, 64, 100, 400])
def test_windows_match_pandas(window):
    values = walk(300)
    values[150] = np.nan
    windows = pd.Series(values).rolling(window)
    np.testing.assert_allclose(mean(values, window), windows.mean())
    np.testing.assert_allclose(median(values, window), windows.median())
    np.testing.assert_allclose(deviation(values, window), windows.std(ddof=0), atol=1e-7)
    np.testing.assert_allclose(rolling(np.maximum, values, window), windows.max())
    np.testing.assert_allclose(mean(values, window, least=2), pd.Series(values).rolling(window, 2).mean())


def test_a_window_has_the_same_bits_wherever_history_starts():
    values = walk(5000)
    assert np.array_equal(mean(values, 100)[-50:], mean(values[-149:], 100)[-50:])
