"""Peers are raced offline: they send no analytics, and install and download nothing."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import matplotlib


@cache
def keep_peers_offline() -> tempfile.TemporaryDirectory[str]:
    """Call before importing a peer, which reads these as it loads. Child processes inherit them.

    Ultralytics gets a settings folder that lasts as long as this process, so that the user's
    own settings are neither obeyed nor changed.
    """
    settings = tempfile.TemporaryDirectory(prefix="wheatedge-peers-")
    # Reading a dataset makes Ultralytics fetch these fonts, even offline, unless it has them.
    fonts = Path(settings.name, "Ultralytics")
    fonts.mkdir()
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):
        shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), fonts / name)
    os.environ.update(
        NO_ALBUMENTATIONS_UPDATE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        YOLO_AUTOINSTALL="false",
        YOLO_CONFIG_DIR=settings.name,
        YOLO_OFFLINE="true",
    )
    return settings
