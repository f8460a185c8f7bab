"""Calls a model within the day's budget, and records the call."""

import time as clock
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from steadyhand.council.llm.calls import REPLIED, CallFailed, CallLog, Completion, ModelCall, Tokens, cost, worst_cost
from steadyhand.council.llm.clients import ModelClients
from steadyhand.council.llm.prompt import Prompt
from steadyhand.council.llm.reasoning import UnreadableReply
from steadyhand.council.llm.replies import parse_reply
from steadyhand.council.llm.reply_cache import ReplyCache
from steadyhand.model.money import ZERO
from steadyhand.settings.council import ModelSettings

ASK_AGAIN = "\n\nYour last reply could not be used ({}). Reply with the JSON object alone, and keep it short."
ATTEMPTS = 3
MAX_RETRY_WAIT_SECONDS = 120
"""A server that asks for a longer wait is given up on for this bar."""


@dataclass(frozen=True, slots=True)
class ModelCaller:
    clients: ModelClients
    log: CallLog
    budget_usd: Decimal
    cache: ReplyCache | None = None

    async def call_model(
        self, model: ModelSettings, role: str, time: datetime, prompt: Prompt, *, funded: bool = True
    ) -> ModelCall:
        """Sends the prompt, once more if the reply is unusable, and returns the record of the last call.

        It is safe to repeat, since a reply that is on record is not asked for again. It raises `CallFailed` only where
        a later attempt may do better, and leaves that attempt to its caller.
        """
        if not model.reads_images:
            prompt = replace(prompt, chart=None)
        call = await self._call_once(model, role, time, prompt, 1, funded)
        if call.outcome in ("unreadable", "cut_off"):
            again = replace(prompt, message=prompt.message + ASK_AGAIN.format(call.detail))
            return await self._call_once(model, role, time, again, 2, funded)
        return call

    async def _call_once(
        self, model: ModelSettings, role: str, time: datetime, prompt: Prompt, asking: int, funded: bool
    ) -> ModelCall:
        attempts = [c for c in await self.log.at(time) if (c.role, c.model, c.asking) == (role, model.label, asking)]
        if replied := next((call for call in attempts if call.outcome in REPLIED), None):
            return _mark_if_unreadable(replied, prompt) if replied.outcome == "ok" else replied
        if len(attempts) >= ATTEMPTS:
            return attempts[-1]
        chart, worst = prompt.chart.digest if prompt.chart else None, worst_cost(model, prompt)
        call = ModelCall(
            time, role, model.label, asking, prompt.version, prompt.instructions, prompt.message, chart, "sent", worst
        )
        number = await self.log.reserve(call, self.budget_usd) if funded or not worst else None
        if number is None:
            detail = f"too little is left of the day's ${self.budget_usd}"
            call = replace(call, outcome="over_budget", cost_usd=ZERO, detail=detail)
            await self.log.reserve(call, self.budget_usd)
            return call
        started = clock.monotonic()
        cached = self.cache.get(model, prompt) if self.cache else None
        try:
            completion = cached or await self.clients.complete(model, prompt)
        except CallFailed as failed:
            charged, latency = worst if failed.billed else ZERO, round(clock.monotonic() - started, 3)
            call = replace(call, outcome=failed.failure, cost_usd=charged, detail=str(failed), latency_seconds=latency)
            await self.log.settle(number, call)
            worth_retrying = failed.transient and (failed.retry_after or 0) <= MAX_RETRY_WAIT_SECONDS
            if worth_retrying and len(attempts) + 1 < ATTEMPTS:
                raise
            return call
        if self.cache and not cached:
            self.cache.put(model, prompt, completion)
        call = replace(_with_completion(call, model, prompt, completion), cached=cached is not None)
        await self.log.settle(number, call)
        return call


def _with_completion(call: ModelCall, model: ModelSettings, prompt: Prompt, completion: Completion) -> ModelCall:
    call = replace(
        call,
        outcome=completion.ending,
        reply=completion.text,
        tokens=completion.tokens or Tokens(),
        cost_usd=cost(model, completion.tokens) if completion.tokens else call.cost_usd,
        latency_seconds=completion.latency_seconds,
    )
    if completion.ending != "ok":
        return replace(call, detail="it was cut off" if completion.ending == "cut_off" else "the model declined")
    return _mark_if_unreadable(call, prompt)


def _mark_if_unreadable(call: ModelCall, prompt: Prompt) -> ModelCall:
    try:
        parse_reply(call.reply, prompt.reply_type)
    except UnreadableReply as problem:
        return replace(call, outcome="unreadable", detail=str(problem))
    return call
