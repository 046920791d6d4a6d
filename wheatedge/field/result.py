"""What is known of one photo after counting."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field

from wheatedge.detections import Detections
from wheatedge.field.capture import Capture
from wheatedge.field.photos import Photo
from wheatedge.inference.trust import kind_of
from wheatedge.tables import Row, Table


@dataclass(frozen=True)
class Counted:
    """A finished result, though its count may be withheld.

    Journals store the keyword fields as JSON, by name, so a new one needs a default.
    """

    photo: Photo
    version: str
    """Of the file as it was when it was read."""
    detections: Detections
    thumbnail_jpeg: bytes = field(repr=False)
    _: KW_ONLY
    width: int
    height: int
    scale: float
    """Network pixels to one pixel of the photo. It says nothing of the ground's size."""
    heads_per_m2: float | None = None
    capture: Capture = field(default_factory=Capture)
    area_m2: float | None = None
    withheld: str | None = None
    """Why there is no count. There are then no detections."""
    checks: tuple[str, ...] = ()
    """Reasons to doubt the count."""
    fingerprint: int = 0
    """Nearly the same for copies of a photo, or 0 if there is none."""
    frames: list[int] | None = None
    """For a video, the frame in whose pixels each box is. The boxes are in order of counting."""


@dataclass(frozen=True)
class Failed:
    """A photo to try again."""

    photo: Photo
    reason: str


Result = Counted | Failed


@dataclass(frozen=True)
class Counts(Table):
    """The rows of `counts.csv`, one for each photo, with None in the empty cells."""

    rows: list[Row] = field(repr=False)
    device: str
    resumed: int
    """How many of the counts an interrupted run had already made."""
    failures: dict[str, str]
    """The reason for each photo that could not be read or run."""
    checks: dict[str, tuple[str, ...]]
    """The reasons to doubt each count that has any."""
    plots: list[Row] = field(default_factory=list, repr=False)
    """The rows of `plots.csv`, if there is one."""
    means: list[Row] = field(default_factory=list, repr=False)
    """The rows of `means.csv`, if there is one."""

    @property
    def counts(self) -> dict[str, int]:
        return {row["image"]: row["count"] for row in self.rows if row["count"] is not None}

    @property
    def withheld(self) -> dict[str, str]:
        """The reason for each photo that was read, and cannot be counted."""
        reasons = {row["image"]: row["error"] for row in self.rows if row["count"] is None}
        return {name: reason for name, reason in reasons.items() if name not in self.failures}

    def doubts(self) -> list[str]:
        """Sentences that sum up the counts that are withheld, and those to check."""
        groups: dict[str, list[tuple[str, ...]]] = {
            "No count for": [(reason,) for reason in self.withheld.values()],
            "Check": list(self.checks.values()),
        }
        sentences = [
            f"{words} {len(photos):,} of {len(self):,} photos: {_tally(photos)}."
            for words, photos in groups.items()
            if photos
        ]
        if plots := [tuple(row["check"].split("; ")) for row in self.plots if row["check"]]:
            sentences.append(f"Check {len(plots):,} of {len(self.plots):,} plots: {_tally(plots)}.")
        return sentences


def _tally(photos: Iterable[tuple[str, ...]]) -> str:
    kinds = Counter(kind_of(reason) for reasons in photos for reason in reasons)
    return "; ".join(f"{kind} ({number:,})" for kind, number in kinds.most_common())
