"""The one exception that users are meant to see."""


class Refusal(Exception):
    """Input that Leafwise will not work on. The message is one line, and names the cause."""

    def __init__(self, message: str) -> None:
        # File and beam names are the user's text, and may hold line breaks or terminal escapes.
        super().__init__(printable(message))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
