"""Limits the size of an exchange's reply, which may come gzipped and unpack to more than the machine's memory."""

import ccxt.async_support as ccxt
from aiohttp import ClientResponse, ClientSession

MOST_MEGABYTES = 200
"""The largest real reply, Binance's list of markets, has about 17."""


class _LimitedResponse(ClientResponse):
    async def text(self, encoding: str | None = None, errors: str = "strict") -> str:
        content = bytearray()
        async for chunk in self.content.iter_any():
            content += chunk
            if len(content) > MOST_MEGABYTES * 10**6:
                raise ccxt.BadResponse(f"the reply holds more than {MOST_MEGABYTES} MB, which is the limit")
        return content.decode(encoding or "utf-8", errors)


def limit_replies(client: ccxt.Exchange) -> None:
    """Makes the client fail a request whose reply is too large, as it does one that it cannot parse."""
    open_session = client.open

    def open_limited(*arguments: object, **named: object) -> None:
        before = client.session
        open_session(*arguments, **named)
        if client.session is not before:
            client.session.detach()
            client.session = ClientSession(
                connector=client.tcp_connector, trust_env=client.aiohttp_trust_env, response_class=_LimitedResponse
            )

    client.open = open_limited
