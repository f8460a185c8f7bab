"""Connecting to Temporal, and registering the search attributes."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from datetime import timedelta
from time import monotonic
from typing import TypeVar

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import RPCError, RPCStatusCode

from steadyhand.errors import UserError
from workers.telemetry import runtime
from workflows.labels import DESK, OUTCOME

T = TypeVar("T")
RPC_TIMEOUT = timedelta(seconds=8)
"""How long a command waits for one answer from Temporal."""
_CACHE_SECONDS = 75
"""How long a cluster may hide new search attributes. It caches those of Elasticsearch for a minute."""


async def connect(address: str) -> Client:
    """Connects to Temporal. For the user's own, the namespace, TLS and API key come from its environment config."""
    users_own = os.environ.get("TEMPORAL_ADDRESS")
    try:
        config = ClientConfig.load_client_connect_config() if users_own else ClientConnectConfig()
        config["target_host"] = address
        async with asyncio.timeout(15):
            return await Client.connect(**config, data_converter=pydantic_data_converter, runtime=runtime())
    except (RuntimeError, ValueError, OSError) as error:
        cause = "the connection was refused" if "refused" in str(error) else str(error)[:300] or "no answer"
        raise UserError(f"cannot reach Temporal at {address}: {cause}. Check TEMPORAL_ADDRESS.") from None


async def with_search_attributes(client: Client, start: Callable[[bool], Awaitable[T]]) -> T:
    """Calls `start` with whether it may use the search attributes. Temporal's caches hide new ones for a while."""
    deadline = monotonic() + _CACHE_SECONDS
    searchable = await _ensure_searchable(client)
    while searchable and monotonic() < deadline:
        try:
            return await start(True)
        except RPCError as error:
            if "search attribute" not in error.message.lower():
                raise
        await asyncio.sleep(0.5)
    return await start(False)


async def _ensure_searchable(client: Client) -> bool:
    """Registers the search attributes if they are missing. Where that is not allowed, desks run without them."""
    try:
        request = ListSearchAttributesRequest(namespace=client.namespace)
        known = (await client.operator_service.list_search_attributes(request)).custom_attributes
        keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
        if missing := {key.name: keyword for key in (DESK, OUTCOME) if key.name not in known}:
            addition = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
            await client.operator_service.add_search_attributes(addition)
    except RPCError as error:
        return error.status == RPCStatusCode.ALREADY_EXISTS
    return True
