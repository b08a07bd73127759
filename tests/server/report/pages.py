"""Reading what a page's writer left: its CSV files, its text, and how a browser lays it out."""

import csv
import html
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import unavailable

_OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
_MISPLACED_TEXT = """() => {
    const frame = document.documentElement.getBoundingClientRect();
    const texts = [...document.querySelectorAll("text")].map(one => [one.textContent, one.getBoundingClientRect()]);
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    return texts.flatMap(([text, a], place) => [
        ...(a.left < -1 || a.top < -1 || a.right > frame.right + 1 || a.bottom > frame.bottom + 1 ? [[text]] : []),
        ...texts.slice(0, place)
            .filter(([, b]) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 1)
            .map(([other]) => [text, other]),
    ]);
}"""


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def table(out, name):
    """By the first cell of each row."""
    return {next(iter(row.values())): row for row in read_csv(out / "tables" / f"{name}.csv")}


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8")))


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*_OFFLINE.split(), "--disable-sync"])
        yield browser
        browser.close()


def misplaced_text(browser, out):
    """By figure, the texts that overlap another or run off the edge."""
    tab, found = browser.new_page(), {}
    for figure in (out / "figures").glob("*.svg"):
        tab.goto(figure.as_uri())
        assert tab.evaluate("document.documentElement.tagName") == "svg"
        found[figure.name] = tab.evaluate(_MISPLACED_TEXT)
    tab.close()
    assert found
    return {name: texts for name, texts in found.items() if texts}
