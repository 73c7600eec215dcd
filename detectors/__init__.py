"""EDIST2 and the alert test."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftline.detectors.detector import EDIST2

__all__ = ["EDIST2"]


def __getattr__(name: str) -> Any:
    # On demand, because River takes a second to import and the service does without it.
    if name in __all__:
        return getattr(import_module(f"{__name__}.detector"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
