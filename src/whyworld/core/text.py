"""Users' text, made safe to show."""


def printable(text: object) -> str:
    """Return the text on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
