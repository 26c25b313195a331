"""Measure the latency from a slider's input event to the painted tree, in Chromium against `webmine up`.

python benchmarks/trails_sliders.py [LOG]

Without LOG, it generates a million sessions on 5,000 pages.
"""

import argparse
import os
import re
import secrets
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import Page, sync_playwright

from webmine.core.base.routes import ROUTE_SEPARATOR, format_routes

WEBMINE_COMMAND = [sys.executable, "-m", "webmine"]
SESSION_COUNT, PAGE_COUNT, LINKS_PER_PAGE = 1_000_000, 5_000, 30
POSITION_OFFSETS = (0.04, 0.02, 0)  # every move needs a distinct value
# A task that is queued from an animation frame runs once that frame is painted.
MOVE_SLIDER_SCRIPT = """(position) => new Promise((resolve) => {
  const slider = document.getElementById("slider-confidence");
  const resolveAfterPaint = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  new MutationObserver((_, observer) => (observer.disconnect(), resolveAfterPaint())).observe(
    document.getElementById("summary"), { childList: true });
  const start = performance.now();
  slider.value = position;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
})"""


def write_sessions(path: Path) -> Path:
    """Write random walks with a mean length of four pages, over links with Zipf-distributed popularity."""
    rng = np.random.default_rng(1)
    lengths = rng.geometric(0.25, SESSION_COUNT)
    offsets = np.append(0, np.cumsum(lengths))
    links, pages = rng.zipf(1.2, (PAGE_COUNT, LINKS_PER_PAGE)) % PAGE_COUNT, rng.zipf(1.3, offsets[-1]) % PAGE_COUNT
    for step in range(1, lengths.max()):
        views = offsets[:-1][lengths > step] + step
        pages[views] = links[pages[views - 1], rng.zipf(1.6, len(views)) % LINKS_PER_PAGE]
    routes = format_routes(pl.Series([f"/page/{page}" for page in range(PAGE_COUNT)]), pages, offsets)
    path.write_text("\n".join(routes).replace(ROUTE_SEPARATOR, " "))
    return path


@contextmanager
def open_dashboard() -> Iterator[Page]:
    command = [*WEBMINE_COMMAND, "up", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            assert server.stdout
            url, link = (re.findall(r"http://\S+", server.stdout.readline())[0] for _ in range(2))
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(base_url=url)
            page.set_default_timeout(300_000)
            page.goto(link)
            page.get_by_label("Username").fill("owner")
            password = secrets.token_urlsafe()
            for field in page.get_by_label("Password").all():
                field.fill(password)
            page.get_by_role("button", name="Create account").click()
            page.wait_for_url(lambda current_url: current_url != link)
            yield page
        finally:
            server.send_signal(signal.SIGINT)


def time_sliders(page: Page, order: str) -> None:
    page.goto(f"/sites/1/trails/?order={order}", wait_until="networkidle")
    print(f"\norder {order}\n{'δ':>9} {'result':>16} {'median ms':>10} {'max ms':>9}")
    min_position = int(page.locator("#slider-confidence").get_attribute("min") or 0)
    for position in np.arange(-1, min_position, -0.4).round(1).tolist():
        durations = []
        for offset in POSITION_OFFSETS:
            durations.append(page.evaluate(MOVE_SLIDER_SCRIPT, round(position + offset, 2)))
            page.wait_for_timeout(700)  # wait for the table and the curves to reload
        result = "".join(page.locator("#count").all_inner_texts())
        print(
            f"{10**position:9.2g} {result or 'too many':>16} {statistics.median(durations):10.0f} {max(durations):9.0f}"
        )
        if not result:
            break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=Path)
    log = parser.parse_args().log
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o711)  # under root, PostgreSQL runs as another user
        os.environ["WEBMINE_HOME"] = f"{directory}/home"
        subprocess.run(
            [*WEBMINE_COMMAND, "import", "site", log or write_sessions(Path(directory, "synthetic.seq"))], check=True
        )
        # Mine the profiles first, or a worker would mine them during the measurement.
        subprocess.run([*WEBMINE_COMMAND, "profiles", "site"], check=True, stdout=subprocess.DEVNULL)
        with open_dashboard() as page:
            for order in ("1", "auto"):
                time_sliders(page, order)
