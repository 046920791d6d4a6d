"""Counting `photos/` into `out/` with the blob finder."""

import csv

from tests.inference.blobs import BlobRuntime
from wheatedge import Detector
from wheatedge.field.count import count_photos
from wheatedge.field.options import CountOptions
from wheatedge.field.photos import find_photos


def count(folder, *paths, detector=None, overwrite=False, stop_at=None, progress=None, **options):
    def stop(done, total):
        if done == stop_at:
            raise KeyboardInterrupt

    detector = detector or Detector(BlobRuntime())
    photos = find_photos(paths or [folder / "photos"]).photos
    return count_photos(
        photos, detector, folder / "out", CountOptions(**options), overwrite, progress or stop
    )


def rows(folder, name="counts.csv"):
    with (folder / "out" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
