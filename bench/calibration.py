"""What ten counts do for a site: `python -m wheatedge.bench.calibration MODEL DATA`.

Each held-out split is a site, as it is and with each kind of damage at half strength.
"""

import sys
from collections.abc import Sequence
from itertools import product

import numpy as np

from wheatedge.bench.damage import HELD_OUT, damaged
from wheatedge.data.images import read_image
from wheatedge.data.load import load_dataset
from wheatedge.detections import Detections
from wheatedge.inference.detector import Detector
from wheatedge.metrics.threshold import unbiased_threshold
from wheatedge.tables import format_table

_COUNTED, _DRAWS = 10, 100


def errors(found: Sequence[Detections], heads: np.ndarray, threshold: float) -> np.ndarray:
    """The median error of the other photos' total, and their median MAE: before and after."""
    random, draws = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        counted, others = np.split(random.permutation(len(heads)), [_COUNTED])
        moved = unbiased_threshold([found[i] for i in counted], heads[counted].tolist(), threshold)
        counts = [[len(found[i].above(cut)) for i in others] for cut in (threshold, moved)]
        wrong = counts - heads[others]
        draws.append([abs(wrong.sum(axis=1)) / heads[others].sum(), abs(wrong).mean(axis=1)])
    return np.median(draws, axis=0)


def main(model: str, data: str) -> None:
    dataset, detector, rows = load_dataset(data), Detector(model, threshold=0), []
    kinds = {"as it is": lambda image, _: image, **HELD_OUT}
    for split, (name, damage) in product(("val", "test"), kinds.items()):
        samples = dataset.split(split).samples
        images = (damaged(read_image(sample.path), damage, 0.5) for sample in samples)
        judged = zip(map(detector.judge, images), (s.heads for s in samples), strict=True)
        kept = [(photo.detections, heads) for photo, heads in judged if not photo.withheld]
        if len(kept) >= 3 * _COUNTED:
            found, heads = zip(*kept, strict=True)
            total, each = errors(found, np.array(heads), detector.info.threshold)
            cells = "{:.1%} -> {:.1%}".format(*total), "{:.1f} -> {:.1f}".format(*each)
            rows.append([f"{split}, {name}", str(len(kept)), *cells])
    print(format_table(["site", "photos", "error of the total", "MAE"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
