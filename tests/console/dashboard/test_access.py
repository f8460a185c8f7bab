import pytest

from console.dashboard import listener
from console.dashboard.listener import TOKEN_VARIABLE, listen
from steadyhand.errors import UserError
from tests.support.dashboard import serving_dashboard

TOKEN = "correct horse battery staple"


def test_it_binds_to_loopback_and_leaves_a_taken_port_only_if_none_was_asked_for(monkeypatch):
    with listen(port=0) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        monkeypatch.setattr(listener, "DEFAULT_PORT", port)
        with listen() as second:
            assert second.getsockname()[1] != port
        with pytest.raises(UserError, match="the port is taken"):
            listen(port=port)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "desk.example"])
@pytest.mark.parametrize(("token", "complaint"), [("", "needs a token"), ("hunter2", "short enough to guess")])
def test_it_listens_nowhere_else_without_a_good_token(monkeypatch, host, token, complaint):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    monkeypatch.delattr("socket.create_server")
    with pytest.raises(UserError, match=complaint):
        listen(host, 0)


async def test_with_a_token_only_healthz_is_open(rig):
    await rig.open()
    desk = f"/desks/{rig.name}"
    async with serving_dashboard(TOKEN) as site:
        for path in ("/", desk, f"{desk}/fills.csv", f"{desk}/charts/equity", "/metrics", "/cycles/x"):
            assert (await site.get(path)).status_code == 401
        assert (await site.post(f"{desk}/pause", headers={"Authorization": "Bearer wrong"})).status_code == 401
        assert (await site.post("/login", data={"token": "wrong"})).status_code == 401
        assert (await site.post("/login", data={"token": "x" * 10_000})).status_code == 413
        assert not (await rig.store.read()).risk.paused
        assert (await site.get("/healthz")).status_code == 200
        assert (await site.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})).status_code == 200

        welcome = await site.post("/login", data={"token": TOKEN, "to": desk})
        assert welcome.headers["location"] == desk
        assert "HttpOnly" in welcome.headers["set-cookie"]
        assert "horse" not in welcome.headers["set-cookie"]
        assert (await site.get(desk)).status_code == 200
        assert (await site.post(f"{desk}/pause", headers={"Origin": "https://other.example"})).status_code == 403
        assert (await site.post("/login", data={"token": TOKEN, "to": "//other.example"})).headers["location"] == "/"


async def test_an_action_must_be_a_post_from_the_dashboards_own_page(rig, site):
    await rig.open()
    pause = f"/desks/{rig.name}/pause"
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    ):
        assert (await site.post(pause, headers=headers)).status_code == 403
    assert (await site.get("/", headers={"Host": "rebound.example"})).status_code == 403
    assert (await site.get(pause)).status_code == 405
    assert not (await rig.store.read()).risk.paused
    assert (await site.post(pause, headers={"Origin": str(site.base_url).rstrip("/")})).status_code == 303
    assert (await rig.store.read()).risk.paused
