"""A user's mistake gets one message that names the cause, and exit 2."""

import socket
from datetime import UTC, datetime

import pytest

from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from tests.support.models import ModelServer
from tests.support.rig import toml


@pytest.fixture
def complaint(steadyhand, tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path / "home"))

    def complain(command):
        out, err = steadyhand(command, code=2)
        assert (out, err.count("Error")) == ("", 1), err
        return err

    return complain


@pytest.fixture
def data(tmp_path):
    span = datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 9, tzinfo=UTC)
    write_candles(tmp_path / "data", "BTC/USDT", synthetic_candles("BTC/USDT", "1h", *span, 1))
    (tmp_path / "btc.toml").write_text('symbols = ["BTC/USDT"]')


@pytest.fixture
def closed_port():
    """Ours, and not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize("command", ["run", "worker", "replay --data .", "reconfigure", "advise BTC/USDT"])
def test_a_bad_config(complaint, tmp_path, command):
    (tmp_path / "steadyhand.toml").write_text("[risk]\nmax_drawdwn_pct = 10")
    assert "max_drawdown_pct" in complaint(command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("replay --data data", "ETH_USDT"),
        ("replay --data nowhere", "nowhere"),
        ("replay --data data --config btc.toml --start 2030-01-01 --end 2030-02-01", "outside the data"),
        ("replay --data data --config btc.toml --start 2024-01-05 --end 2024-01-02", "before the end"),
        ("replay --data data --config btc.toml --start soon", "not a date"),
        ("run --config missing.toml", "missing.toml"),
        ("run --live", 'mode = "live"'),
        ("demo --preset trned", "trend"),
        ("worker --queue acount", "account"),
        ("order buy BTC/USDT --notional abc --stop 1", "--notional"),
        ("order buy BTC/USDT --notional nan --stop 1", "--notional"),
        ("init --config btc.toml", "exists"),
        ("status", "steadyhand up"),
    ],
)
def test_a_bad_argument(complaint, data, command, cause):
    assert cause in complaint(command)


@pytest.mark.parametrize("command", ["demo", "run", "worker", "status", "halt"])
def test_an_unreachable_postgres(complaint, monkeypatch, closed_port, command):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://desk:hunter2@127.0.0.1:{closed_port}/desk")
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{closed_port}")
    message = complaint(command)
    assert "cannot reach Postgres" in message and "hunter2" not in message


@pytest.mark.parametrize("command", ["demo", "run", "worker"])
def test_an_unreachable_temporal(complaint, monkeypatch, endpoints, closed_port, command):
    monkeypatch.setenv("DATABASE_URL", endpoints.database_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{closed_port}")
    assert f"cannot reach Temporal at 127.0.0.1:{closed_port}" in complaint(command)


def test_an_unreachable_exchange(complaint, monkeypatch, tmp_path, endpoints, closed_port):
    monkeypatch.setenv("DATABASE_URL", endpoints.database_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", endpoints.temporal_address)
    config = f'name = "unreachable"\nexchange.base_url = "http://127.0.0.1:{closed_port}"'
    (tmp_path / "steadyhand.toml").write_text(config)
    assert "binance" in complaint("run")


@pytest.mark.parametrize("command", ["run --no-dashboard", "worker"])
def test_a_new_desk_whose_model_lacks_its_key(complaint, monkeypatch, tmp_path, endpoints, closed_port, command):
    monkeypatch.setenv("DATABASE_URL", endpoints.database_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", endpoints.temporal_address)
    with ModelServer() as server:
        (tmp_path / "steadyhand.toml").write_text(
            f'name = "keyless"\ntask_queue = "keyless"\npreset = "council"\n'
            f'exchange.base_url = "http://127.0.0.1:{closed_port}"\n'
            f"models = {toml([server.table(api_key_env='UNSET_MODEL_KEY')])}"
        )
        assert "needs its key in the environment variable UNSET_MODEL_KEY" in complaint(command)
