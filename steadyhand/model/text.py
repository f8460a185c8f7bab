"""Text from outside: a headline, a lesson, a model's words."""


def one_line(text: str, limit: int) -> str:
    """Printable characters only, and at most `limit` of them."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
