from contextlib import suppress

from steadyhand.errors import UserError


def down() -> None:
    """Stop the local Temporal and Postgres. Their data is kept. It says which positions stay open."""
    import asyncio

    from console.views.open_positions import describe_all_desks
    from steadyhand.home import home
    from workers import services

    reports = []
    with suppress(UserError):
        reports = asyncio.run(describe_all_desks(services.database_url(home())))
    stopped = [name.capitalize() for name in services.down(home())]
    print(f"Stopped {' and '.join(stopped)}." if stopped else "No local service was running.")
    for report in reports if stopped else ():
        print(report)
