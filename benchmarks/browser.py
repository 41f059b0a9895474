"""The studio's latency in a real Chromium, compared with the equivalent library call."""

import base64
import io
import shutil
import statistics
import time
from collections.abc import Iterator

from playwright.sync_api import Page, expect, sync_playwright

import scenewright
from benchmarks.processes import serve_studio
from scenewright import Picture

STROKE_COUNT = 24
CLASSES = ("mountain", "grass", "river", "snow")
# Measures from pointerup to the new image's load event.
TIMER_SCRIPT = """() => {
  const picture = document.getElementById("picture");
  window.latency = new Promise((resolve) => document.addEventListener("pointerup", ({ timeStamp }) => {
    picture.addEventListener("load", () => resolve((performance.now() - timeStamp) / 1000), { once: true });
  }, { once: true, capture: true }));
}"""


def _read_displayed_picture(page: Page) -> Picture:
    expect(page.locator("#picture")).to_be_visible(timeout=60_000)
    expect(page.locator("#busy")).to_be_empty()
    return Picture.open(io.BytesIO(base64.b64decode(page.get_attribute("#picture", "src").partition(",")[2])))


def _time_stroke(page: Page, index: int) -> float:
    page.fill("#search", CLASSES[index % len(CLASSES)])
    page.keyboard.press("Enter")
    box, x, y = page.locator("#canvas").bounding_box(), 0.1 + index % 3 * 0.25, 0.45 + index % 5 * 0.11
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + (x + 0.3) * box["width"], box["y"] + (y - 0.05) * box["height"], steps=4)
    page.evaluate(TIMER_SCRIPT)
    page.wait_for_timeout(200)
    page.mouse.up()
    return page.evaluate("window.latency")


def benchmark_studio() -> Iterator[tuple[str, str]]:
    """A brush stroke, at 512 px"""
    model, stroke_times, call_times = scenewright.load(), [], []
    with serve_studio() as url, sync_playwright() as manager:
        page = manager.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        old = _read_displayed_picture(page)
        for index in range(STROKE_COUNT):
            stroke_times.append(_time_stroke(page, index))
            new = _read_displayed_picture(page)
            page.wait_for_timeout(500)  # let the page finish saving its state
            start_time = time.perf_counter()
            model.edit(old, scene=new.scene, seed=new.seed)
            call_times.append(time.perf_counter() - start_time)
            old = new
    stroke, call = statistics.median(stroke_times), statistics.median(call_times)
    yield "`model.edit`", f"{call:.3f} s"
    yield (
        "The studio, from the end of the stroke to the new image",
        f"{stroke:.3f} s, {stroke / call:.2f} times as long",
    )
