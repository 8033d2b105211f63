"""Checks the built site: `python tests/check_site.py _docs`, which `./run docs` calls."""

import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import sync_playwright

STAGES = ("colour", "sam", "watershed", "features", "classify")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.anchors = [], {""}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("href", "src") and value]
        self.anchors |= {value for name, value in attributes if name == "id"}


def broken_links(site):
    pages = {path.resolve(): Page(path) for path in site.rglob("*.html")}
    for path, page in pages.items():
        for link in map(urlsplit, page.links):
            if not link.scheme and not link.netloc:
                target = (path.parent / unquote(link.path)).resolve() if link.path else path
                lost = target in pages and unquote(link.fragment) not in pages[target].anchors
                if lost or not target.exists() or target.suffix == ".ipynb":
                    yield f"{path.name}: {link.geturl()}"


def dead_sweeps(site, chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page()
        page.route("http*://**", lambda route: route.abort())
        for stage in STAGES:
            page.goto((site / f"{stage}.html").resolve().as_uri())
            sweep = page.locator(".sweep").first
            before = sweep.locator("img:visible").get_attribute("src")
            sweep.locator("input").press("End")
            if sweep.locator("img:visible").get_attribute("src") == before:
                yield f"{stage}.html: the sweep does not respond"


if __name__ == "__main__":
    site, chromium = Path(sys.argv[1]), shutil.which("chromium")
    faults = [*broken_links(site), *(dead_sweeps(site, chromium) if chromium else ())]
    sweeps = "The sweeps respond." if chromium else "There is no chromium to try the sweeps."
    print("\n".join(faults) or f"No broken link. {sweeps}")
    sys.exit(bool(faults))
