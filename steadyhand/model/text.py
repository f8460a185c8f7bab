"""Cleans text from outside, such as a headline or a model's reply."""


def one_line(text: str, limit: int) -> str:
    """Returns the text as one line of at most `limit` printable characters."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
