"""The errors that Driftline reports to a person."""


class DriftlineError(Exception):
    """Something the user can put right. Its message names the cause and the way on, and holds no secret."""


class SourceUnavailableError(Exception):
    """Messages cannot be decoded for now, as when a schema registry is down. No state has changed."""
