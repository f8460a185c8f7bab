"""The questions that wait for a press of a button. They are kept in memory, so a restart ends them all."""

import secrets
from datetime import datetime, timedelta

from telegram import InlineKeyboardButton, InlineKeyboardMarkup

from console.telegram.replies import Choice
from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.model.records import record

VALID_FOR = timedelta(seconds=60)
_CANCEL = "cancel"


@record
class Question:
    id: str
    user: int
    title: str
    choices: tuple[Choice, ...]
    expires: datetime

    @property
    def buttons(self) -> InlineKeyboardMarkup:
        """A button's data holds only the question's id and a number, so it fits Telegram's 64 bytes."""
        labels = {str(number): choice.label for number, choice in enumerate(self.choices)} | {_CANCEL: "Cancel"}
        return InlineKeyboardMarkup.from_column(
            [InlineKeyboardButton(label, callback_data=f"{self.id} {answer}") for answer, label in labels.items()]
        )


class Questions:
    def __init__(self) -> None:
        self._open: dict[str, Question] = {}

    def ask(self, user: int, title: str, choices: tuple[Choice, ...]) -> Question:
        question = Question(secrets.token_hex(16), user, title, choices, wall_time() + VALID_FOR)
        self._open[question.id] = question
        return question

    def answer(self, user: int, data: str) -> tuple[Question, Choice | None]:
        """Ends the question of the button that was pressed, and returns it with the choice, or None for Cancel."""
        question_id, _, answer = data.partition(" ")
        question = self._open.get(question_id)
        if question is None or wall_time() > question.expires:
            raise UserError("This button has expired or has been used, so this press did nothing.")
        choices = {str(number): choice for number, choice in enumerate(question.choices)}
        if user != question.user or answer not in (*choices, _CANCEL):
            raise UserError("This button is not yours, so this press did nothing.")
        del self._open[question_id]
        return question, choices.get(answer)

    def expire(self, question: Question) -> bool:
        """Ends the question, and returns whether it was still open."""
        return self._open.pop(question.id, None) is not None
