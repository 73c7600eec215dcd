"""Users' text on a terminal."""


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot move the cursor or fake a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shown(text: str, limit: int = 80) -> str:
    """The same, cut short if it is long."""
    return printable(text[:limit]) + ("…" if len(text) > limit else "")
