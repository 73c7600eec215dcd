"""From messages to the objects that hold their events, by the `format` and `envelope` settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from driftline.app.decoding.envelopes import Envelopes
from driftline.app.decoding.objects import Document, Documents, Objects
from driftline.app.decoding.parsing import each, parse_batch, parse_table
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
        return self._documents(self._as_json(messages, verdicts), verdicts)

    def read_objects(self, messages: Messages, verdicts: Verdicts) -> Objects:
        """The same, in whichever form is quicker to come by."""
        values = self._as_json(messages, verdicts)
        table = None if self.envelopes.unwrap else parse_table(values)
        return table or Documents(self._documents(values, verdicts))

    def _as_json(self, messages: Messages, verdicts: Verdicts) -> Sequence[bytes | None]:
        return self._unframer.to_json(messages, verdicts) if self._unframer else messages.values

    def _documents(self, values: Sequence[bytes | None], verdicts: Verdicts) -> list[Document]:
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
