"""Sends one request to one model. Nothing here retries, and no API key leaves this module in a reply or an error."""

import asyncio
import os
import time
from typing import Protocol

from steadyhand.council.llm.calls import CallFailed, Completion, Tokens
from steadyhand.council.llm.prompt import Prompt
from steadyhand.errors import UserError
from steadyhand.model.text import one_line
from steadyhand.settings.council import ModelSettings

MAX_REPLY_LENGTH = 200_000


class ModelClient(Protocol):
    async def complete(self, prompt: Prompt, image: bytes | None) -> Completion: ...

    async def close(self) -> None: ...


def api_key(model: ModelSettings) -> str | None:
    if model.key_variable is None:
        return None
    key = os.environ.get(model.key_variable, "").strip()
    if not key:
        raise UserError(f"{model.label} needs its key in the environment variable {model.key_variable}")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{model.key_variable} holds characters that no key has")
    return key


class ModelClients:
    """Keeps a connection pool for each model. An SDK is imported when its first model is asked."""

    def __init__(self) -> None:
        self._open: dict[ModelSettings, ModelClient] = {}
        self._opening = asyncio.Lock()

    async def complete(self, model: ModelSettings, prompt: Prompt) -> Completion:
        try:
            key = api_key(model)
        except UserError as error:
            raise CallFailed("rejected", str(error)) from None

        def redacted(text: str) -> str:
            # Servers quote a key that they refuse. One as short as `ollama` is a placeholder, and may be a word.
            return text.replace(key, "[key]") if key and len(key) >= 8 else text

        client = await self._client(model, key)
        image = await asyncio.to_thread(prompt.chart.png) if prompt.chart else None
        started = time.monotonic()
        try:
            async with asyncio.timeout(model.timeout_seconds):
                completion = await client.complete(prompt, image)
            # Postgres stores neither NUL nor half of a surrogate pair.
            text = redacted(completion.text)[:MAX_REPLY_LENGTH].replace("\0", " ").encode(errors="replace").decode()
            latency = round(time.monotonic() - started, 3)
            return Completion(text, completion.ending, _plausible_tokens(completion.tokens), latency)
        except TimeoutError:
            failed = CallFailed("timeout", f"no reply within {model.timeout_seconds:g} s", billed=True)
        except CallFailed as error:
            failed = error
        except (ValueError, TypeError, AttributeError) as error:
            # The SDKs hand over a 200 without checking its shape.
            failed = CallFailed("unavailable", f"a malformed response: {error}", billed=True)
        detail = one_line(redacted(str(failed)), 300)
        raise CallFailed(failed.failure, detail, retry_after=failed.retry_after, billed=failed.billed)

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close()

    async def _client(self, model: ModelSettings, key: str | None) -> ModelClient:
        async with self._opening:
            if model not in self._open:
                # Importing an SDK takes seconds, for which a worker's other activities must not stand still.
                self._open[model] = await asyncio.to_thread(_connect, model, key)
        return self._open[model]


def _connect(model: ModelSettings, key: str | None) -> ModelClient:
    # Given no key at all, an SDK would send whichever it finds in the environment.
    if model.protocol == "anthropic":
        from steadyhand.council.llm.anthropic_client import AnthropicClient

        return AnthropicClient(model, key or "none")
    from steadyhand.council.llm.openai_client import OpenAIClient

    return OpenAIClient(model, key or "none")


def _plausible_tokens(tokens: Tokens | None) -> Tokens | None:
    counts = (tokens.input, tokens.output, tokens.cache_write, tokens.cache_read) if tokens else ()
    return tokens if all(isinstance(count, int) and 0 <= count < 10**8 for count in counts) else None
