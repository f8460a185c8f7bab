"""Decides which messages and presses are obeyed, and carries each out in a task of its own."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from telegram import CallbackQuery, Chat, Message, Update, User

from console.desk_client import DeskClient
from console.telegram import questions
from console.telegram.commands import COMMANDS, HELP
from console.telegram.desks import Desks
from console.telegram.outbox import Outbox
from console.telegram.questions import Questions
from console.telegram.received import ReceivedUpdates, Unanswered
from console.telegram.replies import Action, Choice, Reply
from steadyhand.clock import wall_time
from steadyhand.config import suggestion
from steadyhand.errors import Unavailable, UserError
from steadyhand.model.text import one_line

log = logging.getLogger(__name__)

_OLDEST = timedelta(seconds=60)
_ACTION_SECONDS = 150
_MOST_LISTED = 20
_MOST_STRANGERS = 100
_COMMAND = re.compile(r"/(?P<name>\w{1,32})(@(?P<bot>\w+))?(?P<words>\s.*)?", re.DOTALL)


class Dispatcher:
    def __init__(self, desks: Desks, outbox: Outbox, received: ReceivedUpdates) -> None:
        self._desks, self._outbox, self._received = desks, outbox, received
        self._questions = Questions()
        self._tasks: set[asyncio.Task[object]] = set()
        self._strangers: set[int] = set()

    def handle(self, updates: Sequence[Update], username: str) -> None:
        """Starts the work of each update, in order. It waits for nothing, so no command holds up a later halt."""
        too_old = defaultdict[int, list[Message]](list)
        for update in updates:
            if not (user := update.effective_user) or not self._is_listed(user):
                continue
            if press := update.callback_query:
                if self._received.add(key := f"press {press.id}"):
                    self._handle_press(key, press)
            elif message := update.message or update.edited_message:
                sent = message.edit_date or message.date
                if not self._received.add(key := f"message {message.chat_id} {message.id} {sent:%FT%T}"):
                    continue
                if message.chat.type != Chat.PRIVATE:
                    self._refuse_in_group(message, username)
                elif wall_time() - sent > _OLDEST:
                    too_old[user.id].append(message)
                else:
                    self._handle_message(key, user.id, message, username, edited=bool(update.edited_message))
        for user_id, messages in too_old.items():
            self._tell(user_id, _too_old(messages))

    def report_unanswered(self) -> None:
        """Tells each user of the requests that an earlier process took and never answered."""

        async def report(key: str, request: Unanswered) -> None:
            text = (
                f"The bot was stopped before it had answered “{request.description}”. That may have been carried "
                "out or not, and it is not repeated. /status shows how things stand."
            )
            await self._outbox.send(request.user, self._title(request.user), Reply(text))
            self._received.set_unanswered(key, None)

        for key, request in self._received.unanswered().items():
            self.start(report(key, request))

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _is_listed(self, user: User) -> bool:
        """A stranger gets no reply, and one line in the log, which is how an owner learns their own id."""
        if self._desks.of(user.id):
            return True
        if user.id not in self._strangers and len(self._strangers) < _MOST_STRANGERS:
            self._strangers.add(user.id)
            message = "Telegram: ignoring the user %d (%s), who is not in telegram.allowed_users"
            log.warning(message, user.id, one_line(user.name, 80))
        return False

    def _refuse_in_group(self, message: Message, username: str) -> None:
        """The reply names no desk, since anybody in the group reads it."""
        if (typed := _COMMAND.fullmatch(message.text or "")) and typed["name"] in COMMANDS and _is_for(typed, username):
            reply = Reply("Not carried out: I take commands only in a private chat.")
            self.start(self._outbox.send(message.chat_id, "Steadyhand", reply))

    def _handle_message(self, key: str, user: int, message: Message, username: str, *, edited: bool) -> None:
        typed = _COMMAND.fullmatch((message.text or "").strip())
        if edited or message.forward_origin or message.via_bot:
            kind = "An edited" if edited else "A forwarded"
            self._tell(user, f"{kind} message is not carried out. Type the command as a new message.")
        elif not typed or not _is_for(typed, username):
            self._tell(user, f"That is no command of mine, so nothing was done.\n\n{HELP}")
        elif (name := typed["name"].lower()) in ("start", "help"):
            self._tell(user, HELP)
        elif name not in COMMANDS:
            hint = suggestion(f"/{name}", [f"/{known}" for known in COMMANDS])
            self._tell(user, f"There is no command /{name}{hint}, so nothing was done.\n\n{HELP}")
        else:
            self._handle_command(key, user, name, (typed["words"] or "").split())

    def _handle_command(self, key: str, user: int, name: str, words: list[str]) -> None:
        command, desks = COMMANDS[name], self._desks.of(user)
        # A phone's keyboard may have changed the case.
        by_name = {desk.lower(): desk for desk in desks} | {desk: desk for desk in desks}
        named = by_name.get(words[0], by_name.get(words[0].lower())) if words else None
        rest = words[1:] if named else words
        if len(rest) > command.takes_symbol:
            said = one_line(" ".join(words), 80)
            usage = f"/{name} [desk]{' [symbol]' * command.takes_symbol}"
            self._tell(user, f"Nothing was done: “{said}” does not fit {usage}. Your desks: {', '.join(desks)}.")
            return
        action = partial(command.action, symbol=rest[0].upper()) if rest else command.action
        if named or len(desks) == 1 or command.several_desks == "all":
            self._carry_out(key, user, Choice(f"/{name}", (named,) if named else tuple(desks), action))
            return
        choices = [Choice(f"/{name} {self._desks.title(desk)}", (desk,), action) for desk in desks[:_MOST_LISTED]]
        if command.several_desks == "ask or all":
            choices.append(Choice(f"/{name} all {len(desks)} desks", tuple(desks), action))
        text = f"Nothing is done yet. Which desk? You can also name it, as in “/{name} {desks[0]}”."
        self.start(self._reply(user, self._title(user), Reply(text, choices=tuple(choices))))

    def _handle_press(self, key: str, press: CallbackQuery) -> None:
        user = press.from_user.id
        try:
            question, choice = self._questions.answer(user, press.data or "")
        except UserError as refusal:
            self.start(self._outbox.answer_press(press.id, str(refusal)))
            self._tell(user, str(refusal))
            return
        if choice and not set(choice.desks) <= set(self._desks.of(user)):
            self._tell(user, f"Nothing was done: {question.title} no longer takes commands from you.")
            choice = None
        if choice:
            self._carry_out(key, user, choice)
        self.start(self._outbox.answer_press(press.id))
        if isinstance(press.message, Message):
            outcome = f"You pressed “{choice.label}”." if choice else "Cancelled. Nothing was done."
            self.start(self._outbox.remove_buttons(press.message, outcome))

    def _carry_out(self, key: str, user: int, choice: Choice) -> None:
        async def on_desk(desk: str) -> None:
            log.info("Telegram: %s, by the user %d, for %s", choice.label, user, desk)
            await self._reply(user, self._desks.title(desk), await _outcome(choice.action, desk))

        async def on_every_desk() -> None:
            await asyncio.gather(*map(on_desk, choice.desks))
            self._received.set_unanswered(key, None)

        self._received.set_unanswered(key, Unanswered(user, f"{choice.label}, for {', '.join(choice.desks)}"))
        self.start(on_every_desk())

    async def _reply(self, user: int, title: str, reply: Reply) -> None:
        if not reply.choices:
            await self._outbox.send(user, title, reply)
            return
        question = self._questions.ask(user, title, reply.choices)
        text = f"{reply.text}\nThe buttons expire in {questions.VALID_FOR.total_seconds():g} s."
        message = await self._outbox.send(user, title, Reply(text, reply.view), question.buttons)

        async def expire() -> None:
            await asyncio.sleep((question.expires - wall_time()).total_seconds())
            if self._questions.expire(question) and message:
                await self._outbox.remove_buttons(message, "Expired. Nothing was done.")

        self.start(expire())

    def _tell(self, user: int, text: str) -> None:
        self.start(self._outbox.send(user, self._title(user), Reply(text)))

    def _title(self, user: int) -> str:
        return self._desks.title(*self._desks.of(user)) or "Steadyhand"


async def _outcome(action: Action, desk: str) -> Reply:
    """Runs the action, and turns any failure into a reply."""
    running = asyncio.ensure_future(action(DeskClient(desk)))
    try:
        await asyncio.wait([running], timeout=_ACTION_SECONDS)
    finally:
        # The cancelled task is not awaited, because asyncpg would wait for a frozen server to confirm the cancel.
        timed_out = running.cancel()
    unknown = "If you asked for a change, it may have been made or not. /status shows how things stand."
    if timed_out:
        return Reply(f"There was no answer within {_ACTION_SECONDS} s. {unknown}")
    try:
        return running.result()
    except (UserError, Unavailable) as error:
        return Reply(f"Error: {error}")
    except Exception:
        log.exception("Telegram: a command for %s failed", desk)
        return Reply(f"The bot failed, and its log says why. {unknown}")


def _is_for(typed: re.Match[str], username: str) -> bool:
    return (typed["bot"] or username).lower() == username.lower()


def _too_old(messages: Sequence[Message]) -> str:
    """Words one reply for them all, so that a backlog does not hold up the reply to a new command."""
    lines = [f"{each.date:%F %H:%M:%S} UTC: {one_line(each.text or '(no text)', 60)}" for each in messages]
    earlier = [f"{len(lines) - _MOST_LISTED} earlier messages, and"] * (len(lines) > _MOST_LISTED)
    return "\n".join(
        [
            f"Not carried out, because it was more than {_OLDEST.total_seconds():g} s old when it reached me:",
            *earlier,
            *lines[-_MOST_LISTED:],
            "Send it again if you still want it.",
        ]
    )
