"""Telegram's Bot API on loopback, with its documented limits and errors, and the chats of its users."""

import asyncio
import itertools
import json
import re
import secrets
import time
from collections import defaultdict, deque
from io import BytesIO

from aiohttp import web
from PIL import Image

from tests.support.rig import until

SECRET = "MarkedToken7c41e9d2_Ab-3f8a6b5e0d19"
USERNAME = "steady_test_bot"
_DEFAULT_UPDATES = ("message", "edited_message", "callback_query")
_CONFLICT = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
_LINKS = {"bot_command": r"(?<![\w/<>])/\w{1,64}(@\w+)?", "url": r"https?://\S+"}


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.code, self.description, self.parameters = code, description, parameters


def require(holds, description):
    if not holds:
        raise Refusal(400, f"Bad Request: {description}")


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


class BotApi:
    def __init__(self):
        self.bot = {"id": 10**9 + secrets.randbelow(10**9), "is_bot": True, "first_name": "Desk", "username": USERNAME}
        self.token = f"{self.bot['id']}:{SECRET}"
        self.sent = defaultdict(list)
        """The bot's messages as they are now, by chat."""
        self.pending, self.answers, self.menu, self.calls, self.refusals = [], {}, [], [], []
        self.blocked_by, self.webhook = set(), ""
        self.failures = defaultdict(deque)
        """By method, what its next calls get: a Refusal, or a status for a proxy's page that quotes the URL."""
        self.burst = 20
        """How many messages a chat takes at once. After that it takes one a second."""
        self.next_update_id = 500_000
        self._chats, self._presses, self._read, self._busy_until = {}, {}, defaultdict(int), defaultdict(float)
        self._message_ids, self._allowed, self._poll = itertools.count(1), _DEFAULT_UPDATES, None

    async def __aenter__(self):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_route("*", "/bot{token}/{method}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    # What users do.

    def write(self, user, text, *, age=0, group=None, kind="message", **fields):
        """Returns the update, which `deliver` can repeat."""
        private = {"id": user, "type": "private", "first_name": "Ann"}
        chat = {"id": group, "type": "supergroup", "title": "Friends"} if group else private
        self._chats[chat["id"]] = chat
        message = {"message_id": next(self._message_ids), "from": _user(user), "chat": chat}
        message |= {"date": int(time.time() - age), **({"text": text, "entities": _links(text, [])} if text else {})}
        return self._update(kind, message | fields)

    def press(self, user, message, label):
        """Presses a button of the message as the user once saw it, and returns the update."""
        [data] = [
            row[0]["callback_data"] for row in message["reply_markup"]["inline_keyboard"] if row[0]["text"] == label
        ]
        self._presses[query := str(secrets.randbits(60))] = time.monotonic()
        press = {"id": query, "from": _user(user), "message": message, "chat_instance": "1", "data": data}
        return self._update("callback_query", press)

    def deliver(self, update):
        self.pending.append(update)
        self._wake()

    async def reply(self, chat):
        """The bot's next message in the chat."""
        await until(lambda: len(self.sent[chat]) > self._read[chat])
        self._read[chat] += 1
        return dict(self.sent[chat][self._read[chat] - 1])

    async def ask(self, user, text):
        self.write(user, text)
        return await self.reply(user)

    async def choose(self, user, message, label):
        self.press(user, message, label)
        return await self.reply(user)

    def _update(self, kind, content):
        update = {"update_id": self.next_update_id, kind: content}
        self.next_update_id += 1
        if kind in self._allowed:
            self.deliver(update)
        return update

    def _wake(self, refusal=None):
        if self._poll and not self._poll.done():
            self._poll.set_result(refusal)

    # What the bot calls.

    async def _handle(self, request):
        method = request.match_info["method"]
        self.calls.append((method, time.monotonic()))
        given = dict(request.query) | dict(await request.post())
        try:
            if self.failures[method]:
                if isinstance(failure := self.failures[method].popleft(), Refusal):
                    raise failure
                return web.Response(status=failure, text=f"<html>No upstream for {request.path}</html>")
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            if not (serve := getattr(self, f"_api_{method.lower()}", None)):
                raise Refusal(404, "Not Found")
            result = serve(given)
            return web.json_response({"ok": True, "result": await result if asyncio.iscoroutine(result) else result})
        except Refusal as refusal:
            self.refusals.append(refusal.description)
            body = {"ok": False, "error_code": refusal.code, "description": refusal.description}
            extra = {"parameters": refusal.parameters} if refusal.parameters else {}
            return web.json_response(body | extra, status=refusal.code)

    def _api_getme(self, _):
        return self.bot

    def _api_getwebhookinfo(self, _):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": len(self.pending)}

    def _api_getchat(self, given):
        require(chat := self._chats.get(int(given["chat_id"])), "chat not found")
        gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels")
        return chat | {
            "accent_color_id": 0,
            "max_reaction_count": 11,
            "accepted_gift_types": dict.fromkeys(gifts, True),
        }

    def _api_setmycommands(self, given):
        require(len(commands := json.loads(given["commands"])) <= 100, "BOT_COMMANDS_TOO_MUCH")
        for each in commands:
            require(re.fullmatch(r"[a-z0-9_]{1,32}", each["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(each["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.menu = [each["command"] for each in commands]
        return True

    async def _api_getupdates(self, given):
        if self.webhook:
            problem = (
                "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"
            )
            raise Refusal(409, f"Conflict: {problem}")
        self._wake(Refusal(409, _CONFLICT))
        if "allowed_updates" in given:
            self._allowed = json.loads(given["allowed_updates"]) or _DEFAULT_UPDATES
        self.pending = [update for update in self.pending if update["update_id"] >= int(given.get("offset", 0))]
        if not self.pending:
            self._poll = poll = asyncio.get_running_loop().create_future()
            await asyncio.wait([poll], timeout=float(given.get("timeout", 0)))
            if poll.done() and poll.result():
                raise poll.result()
        return self.pending[: min(max(int(given.get("limit", 100)), 1), 100)]

    def _api_sendmessage(self, given):
        return self._send(given, _text(given) | _keyboard(given))

    def _api_sendphoto(self, given):
        require(isinstance(given.get("photo"), web.FileField), "there is no photo in the request")
        content = given["photo"].file.read()
        width, height = Image.open(BytesIO(content)).size
        require(len(content) <= 10 * 2**20, "file is too big for a photo")
        require(width + height <= 10_000 and 1 / 20 <= width / height <= 20, "PHOTO_INVALID_DIMENSIONS")
        photo = [{"file_id": "p", "file_unique_id": "p", "width": width, "height": height}]
        return self._send(given, {"photo": photo} | _caption(given) | _keyboard(given), content)

    def _api_senddocument(self, given):
        require(isinstance(given.get("document"), web.FileField), "there is no document in the request")
        require(content := given["document"].file.read(), "file must be non-empty")
        document = {"file_id": "d", "file_unique_id": "d", "file_name": given["document"].filename}
        return self._send(given, {"document": document} | _caption(given) | _keyboard(given), content)

    def _api_editmessagetext(self, given):
        chat = self.sent[self._chat(given)["id"]]
        found = [message for message in chat if message["message_id"] == int(given["message_id"])]
        require(found, "message to edit not found")
        require("text" in (message := found[0]), "there is no text in the message to edit")
        edited = (
            {key: value for key, value in message.items() if key != "reply_markup"} | _text(given) | _keyboard(given)
        )
        require(edited != message, "message is not modified")
        chat[chat.index(message)] = edited
        return edited

    def _api_answercallbackquery(self, given):
        pressed = self._presses.pop(given["callback_query_id"], None)
        require(pressed, "query is too old and response timeout expired or query ID is invalid")
        require(len(given.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self.answers[given["callback_query_id"]] = given.get("text", "")
        return True

    def _chat(self, given):
        require(chat := self._chats.get(int(given["chat_id"])), "chat not found")
        if chat["id"] in self.blocked_by:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        return chat

    def _send(self, given, fields, content=None):
        chat, now = self._chat(given), time.monotonic()
        if (wait := self._busy_until[chat["id"]] - now - (self.burst - 1)) > 0:
            raise Refusal(429, f"Too Many Requests: retry after {int(wait) + 1}", retry_after=int(wait) + 1)
        self._busy_until[chat["id"]] = max(now, self._busy_until[chat["id"]]) + 1
        message = {"message_id": next(self._message_ids), "from": self.bot, "chat": chat, "date": int(time.time())}
        self.sent[chat["id"]].append(message | fields | ({"content": content} if content else {}))
        return message | fields


def _user(number):
    return {"id": number, "is_bot": False, "first_name": "Ann"}


def _text(given):
    assert "parse_mode" not in given, "this server does not parse markup"
    require(text := given.get("text", "").strip(), "message text is empty")
    require(utf16(text) <= 4096, "message is too long")
    entities = json.loads(given.get("entities", "[]"))
    for entity in entities:
        inside = entity["offset"] >= 0 and entity["offset"] + entity["length"] <= utf16(text)
        require(inside and entity["length"] > 0, "entity ends after the end of the text")
    return {"text": text, "entities": entities + _links(text, entities)}


def _links(text, entities):
    """The commands and addresses that Telegram lets a reader tap, which it does not look for in code."""
    code = [
        range(each["offset"], each["offset"] + each["length"]) for each in entities if each["type"] in ("pre", "code")
    ]
    found = [
        {"type": kind, "offset": utf16(text[: match.start()]), "length": utf16(match[0])}
        for kind, pattern in _LINKS.items()
        for match in re.finditer(pattern, text)
    ]
    return [link for link in found if not any(link["offset"] in span for span in code)]


def _caption(given):
    require(utf16(given.get("caption", "")) <= 1024, "message caption is too long")
    return {"caption": given.get("caption", "")}


def _keyboard(given):
    if "reply_markup" not in given:
        return {}
    markup = json.loads(given["reply_markup"])
    buttons = [button for row in markup["inline_keyboard"] for button in row]
    require(len(buttons) <= 100, "reply markup is too long")
    require(all(button["text"] for button in buttons), "text buttons are not allowed in the inline keyboard")
    require(all(1 <= len(button["callback_data"].encode()) <= 64 for button in buttons), "BUTTON_DATA_INVALID")
    return {"reply_markup": markup}
