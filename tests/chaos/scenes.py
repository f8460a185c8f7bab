"""The acts of a chaos run that follow a script: lies, a reset of the desk's workflow, and commands during outages.

Each begins with positions open, and no request to close them, so whatever is sold has to have another cause.
"""

import asyncio
import signal
from decimal import Decimal
from uuid import uuid4

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.support.rig import until
from tests.support.services import kill, up

FACTORS = ("0.01", "0.5", "0.9", "0.94", "1.11", "2", "10")
"""Of the true price. Stops lie 5% below it, and targets 10% above."""


async def lies(run, coins):
    """Tickers and balances are wrong until the desk has read them often enough to believe a true shortfall."""
    lies, choose = run.lies, run.random.choice
    for index, name in enumerate(f"{coin}USDT" for coin in coins):
        if index % 3 == 2:
            lies.ticker(name, min(run.past_prices[name]), kind="stale ticker")
        else:
            price = run.engine.markets[name].price * Decimal(choose(FACTORS))
            lies.ticker(name, price, book=choose((True, False)), times=choose((1, 2, 3, 5)))
    lies.no_open_orders(times=2)
    turn = run.report.faults["act with lies"] % 3
    run.report.faults["act with lies"] += 1
    if turn == 2:
        lies.stale_balance()
        await _reads_of_the_account(run, 1)
        await asyncio.gather(*(run.buy(coin) for coin in run.flat()[:2]))
    else:
        lies.balance_without(*(("USDT",) if turn else coins[:2]))
    await _reads_of_the_account(run, 1)
    await asyncio.sleep(run.read_lag)
    await _reads_of_the_account(run, 2)
    lies.stop()


async def reset(run, coins):
    """The history that runs again holds a flatten, a reset, entries and a close, all of them done."""
    rig = run.rig
    first_run = (await rig.handle.describe()).run_id
    with run.causes.to_close(*run.engine.markets):
        await rig.handle.signal("flatten")
        await rig.ledger(lambda ledger: ledger.risk.halt and not ledger.positions and not ledger.intents)
    await _command(run, "reset")
    await asyncio.gather(*map(run.buy, coins))
    await run.close(coins[0])
    await run.buy(coins[0])
    run_id = run.random.choice((first_run, (await rig.handle.describe()).run_id))
    history = await rig.client.get_workflow_handle(rig.handle.id, run_id=run_id).fetch_history()
    tasks = [e.event_id for e in history.events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]
    alerts = len(await _reset_alerts(rig))
    await rig.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=rig.handle.id, run_id=run_id),
            workflow_task_finish_event_id=run.random.choice((tasks[0], run.random.choice(tasks))),
            request_id=str(uuid4()),
            reason="chaos",
        )
    )
    run.report.faults["workflow reset"] += 1

    async def told():
        return len(await _reset_alerts(rig)) > alerts

    await until(told)
    await _expect(run, "after a reset of the workflow", paused=False, halted=False)


async def commands(run, coins):
    """An older command waits in Temporal while a newer one goes to Postgres alone, or the other way round."""
    rig = run.rig
    turn = run.report.faults["act with commands in an outage"] % 2
    run.report.faults["act with commands in an outage"] += 1
    if turn == 0:
        for worker in run.workers:
            worker.send(signal.SIGKILL)
        await rig.handle.signal("resume")
        await kill(rig.folder, "temporal")
        await _command(run, "pause")
        await up(rig.folder)
        await asyncio.gather(*(worker.start() for worker in run.workers))
        await _expect(run, "after a queued resume and a later pause", paused=True, halted=False)
        await rig.handle.signal("resume")
    else:
        await kill(rig.folder, "postgres")
        await _command(run, "halt")
        await up(rig.folder)
        await _expect(run, "after a halt without Postgres", paused=False, halted=True)
        await _command(run, "reset")
    await _expect(run, "after the command that lifts it", paused=False, halted=False)


SCENES = {"lies": lies, "reset": reset, "commands": commands}


async def _command(run, word):
    if (done := await run.rig.command(word)).code:
        run.report.findings["commands that failed"] = f"{word}: {done.out} {done.err}"


async def _expect(run, when, **wanted):
    """The state once the desk has worked through what waited for it, and has been guarded twice more."""
    await run.rig.status()
    for _ in range(2):
        last = await run.guarded()

        async def again(last=last):
            return await run.guarded() not in (None, last)

        await until(again)
    risk = (await run.rig.store.read()).risk
    if (state := {"paused": risk.paused, "halted": bool(risk.halt)}) != wanted:
        run.report.findings["commands that were lost or undone"] = f"{when}: {state}"


async def _reset_alerts(rig):
    return [event for _, event in await rig.store.events() if event.alert and event.kind == "workflow_reset"]


async def _reads_of_the_account(run, count):
    read = len(run.exchange.seen("account"))
    await until(lambda: len(run.exchange.seen("account")) >= read + count)
