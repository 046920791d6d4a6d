import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from tests.inference.blobs import BlobRuntime
from wheatedge import Detector
from wheatedge.field.count import count_photos
from wheatedge.field.photos import find_photos

MARKUP_NAME = "<img src=x onerror=\"document.title='ran'\"> & $cards.png"
USE_THE_PAGE = """<script>
const shown = () => [...document.querySelectorAll("figure")].filter(card => card.offsetHeight)
  .map(card => card.querySelector(".name").textContent);
const set = (id, value, event) => Object.assign(document.getElementById(id), {value})
  .dispatchEvent(new Event(event));
onload = () => {
  const seen = {byName: shown(), title: document.title};
  seen.widths = [...document.querySelectorAll("main img")].map(image => image.naturalWidth);
  seen.bars = [...document.querySelectorAll("#spread b")].map(bar => +bar.textContent);
  set("order", "-1", "change");
  seen.byCount = shown();
  set("filter", "PLOT", "input");
  seen.filtered = shown();
  document.querySelector("main button").click();
  seen.enlarged = document.querySelector("dialog").open;
  document.body.textContent = JSON.stringify(seen);
};
</script>"""


def test_the_report_works_in_a_browser_and_keeps_names_as_text(tmp_path, save_photo):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    for name, rows in ((MARKUP_NAME, 2), ("plot 1.png", 1), ("plot 2.png", 4)):
        save_photo(name, rows)
    (tmp_path / "photos/bad.png").touch()
    count_photos(
        find_photos([tmp_path / "photos"]).photos, Detector(BlobRuntime()), tmp_path / "out"
    )
    # Alone in its folder, so that it cannot lean on another file.
    page = tmp_path / "page.html"
    page.write_text((tmp_path / "out/report.html").read_text() + USE_THE_PAGE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--window-size=1280,1000",
        "--dump-dom",
    ] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    seen = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen == {
        "title": "Head counts",
        "byName": ["bad.png", MARKUP_NAME, "plot 1.png", "plot 2.png"],
        "widths": [128] * 3,
        "bars": [int(heads in (5, 10, 20)) for heads in range(5, 21)],
        "byCount": ["plot 2.png", MARKUP_NAME, "plot 1.png", "bad.png"],
        "filtered": ["plot 2.png", "plot 1.png"],
        "enlarged": True,
    }


def test_a_run_in_which_every_photo_fails_still_has_its_report(tmp_path):
    (tmp_path / "bad.jpg").touch()
    count_photos(find_photos([tmp_path]).photos, Detector(BlobRuntime()), tmp_path / "out")
    assert "no count" in (tmp_path / "out/report.html").read_text()
