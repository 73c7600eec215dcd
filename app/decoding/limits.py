"""Caps on one message. docs/limits.md says what happens at each."""

MAX_MESSAGE_BYTES = 4 << 20
MAX_NESTING = 200
MAX_EVENT_FIELDS = 16_384
MAX_PATH_LENGTH = 1024
MAX_KEY_BYTES = 4096
MAX_LABEL_LENGTH = 512
MAX_ID_LENGTH = 1024
