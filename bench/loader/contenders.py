"""Who takes part in the race, and what of the `full` recipe each peer does not do."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest import mock

from wheatedge.augment.recipe import Recipe
from wheatedge.bench.loader import cpu_peers, gpu_peers
from wheatedge.bench.loader.workload import FULL, Workload
from wheatedge.errors import WheatedgeError
from wheatedge.loader.cache import usable_ram
from wheatedge.loader.loader import Loader

OURS = "wheatedge"


class Contender(NamedTuple):
    module: str
    build: Callable[[Workload], Iterable[Any]]
    """Each pass over what this returns is an epoch."""
    lacks: str = ""
    uses_gpu: bool = False

    def installed(self) -> bool:
        return bool(find_spec(self.module.partition(".")[0]) and find_spec(self.module))


def _ours(work: Workload, path: str = "auto", recipe: Recipe | str = FULL) -> Loader:
    cache = "disk" if work.disk else ("auto" if work.gpu else "ram") if work.cached else "stream"
    # A cold race stands for a set that is larger than the memory, and the loader asks about that.
    ram = 0 if work.disk == "cold" else usable_ram()
    with mock.patch("wheatedge.loader.cache.usable_ram", return_value=ram):
        return Loader(
            work.dataset,
            None,
            size=work.size,
            batch_size=work.batch_size,
            recipe=recipe,
            device="cuda" if work.gpu else "cpu",
            cache=cache,
            path=path,
            threads=work.cores,
        )


_ULTRALYTICS_LACKS = "BBoxCut, contrast, shadow, highlight, noise, erasing, anti-aliasing"
CONTENDERS = {
    OURS: Contender("wheatedge", _ours, uses_gpu=True),
    f"{OURS}-dali": Contender("nvidia.dali", partial(_ours, path="dali"), uses_gpu=True),
    f"{OURS}-field": Contender("wheatedge", partial(_ours, recipe="field"), uses_gpu=True),
    "ultralytics": Contender("ultralytics", cpu_peers.ultralytics, _ULTRALYTICS_LACKS),
    "ultralytics-no-mosaic": Contender(
        "ultralytics", partial(cpu_peers.ultralytics, mosaic=False), f"mosaic, {_ULTRALYTICS_LACKS}"
    ),
    "albumentations": Contender(
        "albumentations",
        cpu_peers.albumentations,
        "mosaic, dominant colour, overlap test, highlight, anti-aliasing",
    ),
    "dali": Contender(
        "nvidia.dali",
        gpu_peers.StockDali,
        "mosaic, BBoxCut, shadow, highlight, noise, erasing, anti-aliasing",
        uses_gpu=True,
    ),
    "torchvision": Contender(
        "torchvision", cpu_peers.torchvision, "mosaic, BBoxCut, shadow, highlight, anti-aliasing"
    ),
    "kornia": Contender(
        "kornia",
        gpu_peers.Kornia,
        "mosaic, BBoxCut, shadow, highlight, anti-aliasing",
        uses_gpu=True,
    ),
}


def choose(names: list[str] | None, gpu: bool) -> list[str]:
    """Ourselves and the named contenders, or all that are installed and suit the processor."""
    if not names:
        unsuited = f"{OURS}-dali" if gpu else "kornia"
        return [
            name for name, entry in CONTENDERS.items() if name != unsuited and entry.installed()
        ]
    for name in names:
        if name not in CONTENDERS:
            raise WheatedgeError(f"There is no peer {name!r}: choose from {', '.join(CONTENDERS)}.")
        if not CONTENDERS[name].installed():
            raise WheatedgeError(f"{name} is not installed: it is in the peers or dali extra.")
    return list(dict.fromkeys([OURS, *names]))
