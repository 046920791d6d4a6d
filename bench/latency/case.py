"""One thing to time, as it is handed to a fresh process."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    seconds: float = 3.0
    """How long each loop lasts."""
    sustained_minutes: float | None = None
    """How long the network's loop lasts instead, to show throttling."""
    threads: int | None = None
    photo: str | None = None
    device: str = "auto"


@dataclass(frozen=True)
class Case:
    name: str
    path: str
    is_ours: bool
    batch: int = 1
    size: int = 640
    """Fills the open dimensions of someone else's model."""
