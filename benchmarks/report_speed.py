"""Measure the time that Chromium takes to open and to search a report of 50,000 verdicts.

Each page is opened in a new browser and timed until rendered. Figures are medians of five runs.
"""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from common import DATA, read_jsonl
from playwright.sync_api import sync_playwright

import probegen
from probegen.io.tables import write_jsonl

# Returns the milliseconds from each keystroke of a query to the end of the layout.
TYPING_SCRIPT = """query => [...query].map((_, length) => {
    const [box, started] = [document.querySelector("[name=q]"), performance.now()];
    box.value = query.slice(0, length + 1);
    box.dispatchEvent(new Event("input"));
    document.body.offsetHeight;
    return performance.now() - started;
})"""


def measure_page(chromium, path: Path) -> tuple[float, list[float]]:
    with chromium.launch(executable_path=shutil.which("chromium")) as browser:
        start_time = time.perf_counter()
        page = browser.new_page()
        page.goto(path.as_uri())
        page.screenshot()
        seconds = time.perf_counter() - start_time
        return seconds, page.evaluate(TYPING_SCRIPT, "the european") if path.stat().st_size else []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        directory = Path(temp_directory)
        for path in (DATA / "predictions/voxpopuli-150").glob("*.jsonl"):
            rows = [
                row | {"id": f"{copy}-{i}"}
                for copy in range(52)
                for i, row in enumerate(read_jsonl(path))
            ]
            write_jsonl(directory / "in" / path.name, rows)
        panel = ["base.en", "whisper-small", "distil"]
        scores = probegen.score(directory / "in", directory / "out", panel=panel)
        (directory / "empty.html").touch()
        pages = (directory / "empty.html", directory / "out/report.html")
        rounds = [[measure_page(playwright.chromium, path) for path in pages] for _ in range(5)]
        empty_timings, report_timings = zip(*rounds, strict=True)
        empty = median(seconds for seconds, _ in empty_timings)
        report = median(seconds for seconds, _ in report_timings)
        print(f"{len(scores.verdicts):,} verdicts: {report:.2f} s, an empty page {empty:.2f} s")
        print(f"ratio {report / empty:.1f}")
        first_ms, *later_ms = map(
            median, zip(*(key_ms for _, key_ms in report_timings), strict=True)
        )
        print(
            f"search: {first_ms:.0f} ms for the first letter, "
            f"at most {max(later_ms):.0f} ms for others"
        )
