"""From messages to the objects that hold their events, by the `format` and `envelope` settings."""

from typing import TYPE_CHECKING

from driftline.app.decoding.envelopes import Envelopes
from driftline.app.decoding.parsing import Document, each, parse_batch
from driftline.app.decoding.verdicts import Verdicts
from driftline.app.errors import DriftlineError
from driftline.app.messages import Messages
from driftline.app.settings import Settings

if TYPE_CHECKING:
    from driftline.app.decoding.registry.framing import Unframer


class DocumentReader:
    """Unframes, parses and unwraps."""

    def __init__(self, settings: Settings) -> None:
        self._unframer = None if settings.format == "json" else unframer(settings)
        self.envelopes = Envelopes(settings.envelope)

    def read(self, messages: Messages, verdicts: Verdicts) -> list[Document]:
        """One document for each message. It is empty if the message got a verdict."""
        values = self._unframer.to_json(messages, verdicts) if self._unframer else messages.values
        documents = parse_batch(values, verdicts)
        unwrap = self.envelopes.unwrap
        return each(unwrap, documents, verdicts) if unwrap else documents


def unframer(settings: Settings) -> "Unframer":
    """The registry's libraries are an extra, and slow to import."""
    try:
        from driftline.app.decoding.registry.framing import Unframer
    except ImportError:
        raise DriftlineError(
            "Schema Registry formats need an extra: install 'driftline[registry]'."
        ) from None
    return Unframer(settings)
