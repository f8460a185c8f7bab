"""What the desk does for its operator."""

from dataclasses import dataclass, replace

from temporalio import activity

from activities.commands import signal_command, update_command
from activities.desks import Desks, clock_of
from activities.messages import (
    DeskRef,
    EventReport,
    ForgetCall,
    LoadedDesk,
    ManualCall,
    ReconfigureCall,
    SwitchCall,
    UpdateCall,
    WorkflowSettings,
)
from activities.refusal import refusal
from steadyhand.clock import WallClock, wall_time
from steadyhand.config import describe_differences, differences
from steadyhand.cycle.roster import panel_plan
from steadyhand.errors import Refused, UserError
from steadyhand.execution.manual import review_manual
from steadyhand.execution.pricing import prices
from steadyhand.isolation.loading import load_roster
from steadyhand.market.history import check_references
from steadyhand.model.intent import Proposal
from steadyhand.portfolio.config_changes import config_change_problems
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import Snapshot, snapshot
from steadyhand.portfolio.universe import note_new_config
from steadyhand.risk.commands import Command
from steadyhand.store.commands import (
    NO_HALT,
    apply_command_once,
    delete_agent_memory,
    halt_id,
    is_recorded,
    later_command,
    record_command,
)
from steadyhand.store.database import Connection, storable
from steadyhand.store.desks import Setup, save_health, save_setup

_STORED = "SELECT true FROM events WHERE ledger_id = $1 AND alert AND (time, kind, message) = ($2, $3, $4)"


@dataclass(frozen=True)
class Operation:
    desks: Desks

    @activity.defn
    async def load_desk(self, ref: DeskRef) -> LoadedDesk:
        try:
            desk = await self.desks.reopen(ref.ledger_id)
        except LookupError as error:
            raise refusal(error) from None
        settings, setup = desk.settings, desk.stored.setup
        plan = WorkflowSettings(
            revision=desk.stored.revision,
            mode=desk.stored.kind,
            symbols=settings.symbols,
            timeframe=settings.timeframe,
            guard_seconds=settings.guard_seconds,
            analysts=setup.lineup.analysts,
            strategies=setup.lineup.strategies,
            rebalances=bool(settings.rebalancing.capital_pct),
            health=settings.health,
            replay_end=setup.recording and setup.recording.end,
            panel=panel_plan(settings, setup.lineup),
            exchange=settings.exchange.id,
        )
        # A cycle that never ended is run again. Its orders have the same ids, so none is repeated.
        ended = next((log for log in await desk.cycles.logs(2) if log.outcome != "running"), None)
        resume_at = None
        if setup.recording:
            resume_at = (desk.next_open(ended.time) or setup.recording.end) if ended else setup.recording.start
        taken = wall_time()
        current = snapshot(await desk.ledger.read(), taken)
        return LoadedDesk(
            plan=plan, snapshot=current, last_cycle=ended and replace(ended, results={}), resume_at=resume_at
        )

    @activity.defn
    async def report(self, report: EventReport) -> None:
        """Store a workflow's events and health. It is on the desk's queue, so it needs no account worker."""
        async with (await self.desks.open(report.desk)).ledger.transaction() as (ledger, connection):
            for event in report.events:
                # A retry, or a reset of the workflow, brings the same alerts again.
                if not await connection.fetchval(_STORED, ledger.id, event.time, event.kind, storable(event.message)):
                    ledger.journal.append(event)
            if report.health:
                await save_health(connection, ledger.id, report.health)

    @activity.defn
    async def switch(self, call: SwitchCall) -> Snapshot:
        if call.switch == "reset":
            command = await self._update("reset", call)
        else:
            command = await signal_command(self.desks.database, call.switch, call.signal_number)
        async with (await self.desks.open(call.desk)).ledger.transaction() as (ledger, connection):
            if call.switch == "reset" and not await is_recorded(connection, ledger.id, command.id):
                if call.halt_id and call.halt_id != ((present := await halt_id(connection, ledger)) or NO_HALT):
                    raise refusal("the desk was halted again since you looked" if present else "the desk is not halted")
                await _refuse_if_overruled(connection, ledger, command)
            await apply_command_once(connection, ledger, call.switch, command, clock_of(call.desk).now())
        return snapshot(ledger, wall_time())

    @activity.defn
    async def forget(self, call: ForgetCall) -> None:
        command, desk = await self._update("reset --agent", call), await self.desks.open(call.desk)
        async with desk.ledger.transaction() as (ledger, connection):
            if await record_command(connection, ledger.id, command):
                await delete_agent_memory(connection, ledger.id, call.agent)
                ledger.log_event(clock_of(call.desk).now(), "agent_reset", f"the operator reset {call.agent}")

    @activity.defn
    async def manual_order(self, call: ManualCall) -> Proposal:
        """Review a manual order. Its client id comes from the update's, so a repeated update finds the same order."""
        command, opened = await self._update("order", call), await self.desks.open(call.desk)
        try:
            verdict = await review_manual(opened.at(WallClock()), call.request, call.request_id, call.level)
        except Refused as error:
            raise refusal(error) from None
        async with opened.ledger.transaction() as (ledger, connection):
            if not (verdict.proposal.reduces or verdict.denials):
                await _refuse_if_overruled(connection, ledger, command)
            if await record_command(connection, ledger.id, command):
                ledger.log_event(wall_time(), "manual_order", str(verdict))
        if verdict.denials and verdict.proposal.role == "widen":
            reasons = "; ".join(f"{denial.message} ({denial.code})" for denial in verdict.denials)
            raise refusal(f"risk vetoed the wider stop, because {reasons}")
        if verdict.denials:
            raise refusal(verdict)
        return verdict.proposal

    @activity.defn
    async def reconfigure(self, call: ReconfigureCall) -> list[str]:
        """Check and store new settings, and return the changes."""
        command, desk = await self._update("reconfigure", call), await self.desks.reopen(call.desk.ledger_id)
        try:
            roster = await load_roster(call.settings)
            settings = roster.settings
            if problems := config_change_problems(desk.settings, settings, await desk.ledger.read()):
                raise UserError("; ".join(problems))
            market = self.desks.exchange(settings.exchange)
            await check_references(market, roster.lineup.depth)
            added = await market.instruments([symbol for symbol in settings.symbols if symbol not in desk.instruments])
        except UserError as error:
            raise refusal(error) from None
        marks = await prices(market, list(added), WallClock())
        changes = describe_differences(differences(desk.settings, settings))
        async with desk.ledger.transaction() as (ledger, connection):
            if not await record_command(connection, ledger.id, command):
                return changes
            await _refuse_if_overruled(connection, ledger, command)
            if problems := config_change_problems(desk.settings, settings, ledger):
                raise refusal("; ".join(problems))
            note_new_config(ledger, desk.settings, settings)
            ledger.instruments |= added
            for symbol, price in marks.items():
                ledger.mark(symbol, price)
            for strategy in list(ledger.risk.mandates):
                mandate = settings.mandate(strategy)
                if not (mandate.daily_loss_pct or mandate.max_drawdown_pct):
                    del ledger.risk.mandates[strategy]
            ledger.log_event(wall_time(), "reconfigure", "; ".join(changes) or "the strategies were loaded again")
            await save_setup(connection, ledger.id, Setup(settings, roster.lineup, market.source))
        return changes

    async def _update(self, name: str, call: UpdateCall) -> Command:
        if command := await update_command(self.desks.database, name, call.update_id):
            return command
        raise refusal(f"this {name} was sent before the desk's workflow was reset, and is not carried out again")


async def _refuse_if_overruled(connection: Connection, ledger: Ledger, command: Command) -> None:
    if later := await later_command(connection, ledger, command):
        raise refusal(f"a {later} may have come after this {command.name}; send it again if you still want it")
