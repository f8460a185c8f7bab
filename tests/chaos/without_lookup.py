"""The command line, with a desk that takes a lost reply for a lost request."""

from steadyhand.execution import orders

looking_up = orders.sync


async def sync(desk, intent):
    if intent.state == "sending":
        async with desk.store.edit(intent.id) as ledger:
            if (current := ledger.intents[intent.id]).state == "sending":
                return ledger.transition(current, "recorded", "there was no reply")
        return current
    return await looking_up(desk, intent)


if __name__ == "__main__":
    from console.cli import main

    orders.sync = sync
    main()
