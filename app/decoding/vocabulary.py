"""The text behind the symbols that models know."""

from collections.abc import Iterable

from msgspec import Raw

from driftline.ensemble.events import symbol_of


class Vocabulary:
    """Feature paths, and classes as JSON text. Categories and ids are never shown, so they are not kept."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self.json: dict[int, Raw] = {}
        """The same texts, as records embed a class."""
        self.generation = 0
        """Rises when symbols are dropped, so that caches of them can be emptied."""

    def add(self, text: str) -> int:
        """Remember a text, and return its symbol."""
        symbol = symbol_of(text)
        if symbol not in self.texts:
            self.texts[symbol], self.json[symbol] = text, Raw(text.encode())
        return symbol

    def keep_only(self, symbols: Iterable[int]) -> None:
        """Forget every other text."""
        for symbol in self.texts.keys() - symbols:
            del self.texts[symbol], self.json[symbol]
        self.generation += 1
