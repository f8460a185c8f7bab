"""The command line, with a desk that takes a lost reply for a lost request."""

from steadyhand.execution import orders

looking_up = orders.sync


async def sync(desk, intent):
    if intent.state == "sending":
        return await orders._release(desk, intent, "there was no reply")
    return await looking_up(desk, intent)


if __name__ == "__main__":
    from console.cli import main

    orders.sync = sync
    main()
