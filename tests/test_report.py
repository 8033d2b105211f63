"""The report in a browser, and the exports."""

import base64
import csv
import io
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wbc_nb
from wbc_nb.counting.tally import tally
from wbc_nb.files.album import album, jpeg, traced
from wbc_nb.files.corrections import about_cells, append
from wbc_nb.files.results import write_file
from wbc_nb.views.report import refresh, sample_page

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows allows no such names")
MARKUP, FORMULA = "<img src=x>", "=1+1"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root, exif = tmp_path_factory.mktemp("report"), Image.Exif()
    exif[0x013B] = "Dr Private"
    for seed, name in enumerate([f"{MARKUP}/{FORMULA}.jpg", f"{MARKUP}/b.jpg", f"{FORMULA}/{MARKUP} #1?.jpg"]):
        (root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        image = wbc_nb.draw_field(seed=seed, labels=["segmented_neutrophil", "lymphocyte"] * 2).image
        Image.fromarray(image).save(root / "photos" / name, exif=exif, quality=92)
    (root / "photos" / MARKUP / "<b>empty.jpg").touch()
    result = wbc_nb.count(root / "photos", root / "out", features=True, geojson=True, cell_images=True)
    append(root / "out", about_cells(result.cells[:3].assign(label=[MARKUP, FORMULA, "blast"]), result.images, False))
    refresh(root / "out")
    return root / "out"


def test_the_report_shows_everything_and_names_stay_text(out, page):
    page.goto((out / "report.html").as_uri())
    assert page.locator("tbody th").all_inner_texts() == [MARKUP, FORMULA] and not page.locator("img").count()
    page.get_by_role("link", name=MARKUP).click()
    text = page.inner_text("body")
    for words in (
        "8 of 100 cells: take more photos",
        "1 blast in blood",
        "<b>empty.jpg",
        "the file is empty",
        "reviewed 3 of the 8",
    ):
        assert words in text
    assert "not a medical device" in text and "sampling only" in text and page.inner_text("h1") == MARKUP
    blast = page.locator(".differential tr", has=page.locator("th:text-is('blast')"))
    assert (
        blast.locator("td").all_inner_texts()[:3] == ["1", "12.5", "0.3–52.6"]
        and blast.locator("svg rect").count() == 1
    )
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * (8 + 2)
    page.get_by_role("link", name="See: blast").click()
    assert page.inner_text(":target") == "blast (1)"

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.wide')].every(e => e.scrollWidth <= e.clientWidth)"
    )


def test_the_gallery_puts_the_least_confident_first(out):
    result = refresh(out)
    _, one = list(result.samples())[1]
    cells = one.cells.assign(label="monocyte", confidence=[0.9, 0.3, 0.7, 0.5])
    html = sample_page(replace(one, cells=cells), album(out, one.images))
    assert re.findall(r"<figcaption><b>(\d+)%", html) == ["30", "50", "70", "90"]


def test_no_file_carries_exif_data(out):
    pictures = [path.read_bytes() for path in out.rglob("*.jpg")]
    for path in out.rglob("*.html"):
        pictures += map(base64.b64decode, re.findall(r"base64,([^\"]+)", path.read_text(encoding="utf-8")))
    assert len(pictures) > 30 and not any(
        b"Private" in one or Image.open(io.BytesIO(one)).getexif() for one in pictures
    )


def test_names_stay_text_in_every_export(out):
    for path in out.glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            assert not [field for row in csv.reader(file) for field in row if field.startswith(("=", "@", "+"))]
    assert list(pd.read_csv(out / "cells.csv")["label"][:2]) == [MARKUP, "'" + FORMULA]
    outlines = json.loads((out / "geojson" / MARKUP / f"{FORMULA}.jpg.geojson").read_text())["features"]
    assert [one["properties"]["classification"]["name"] for one in outlines[:3]] == [MARKUP, FORMULA, "blast"]
    assert len(list(out.glob("cell_images/*/*.jpg"))) == 12 and len(list(out.glob("cell_images/=1+1/*"))) == 1


def test_features_come_with_units(out):
    features, units = pd.read_csv(out / "features.csv"), pd.read_csv(out / "feature_units.csv", index_col="feature")
    assert list(features)[3:] == list(units.index) and len(features) == 12 and len(units) == 20 + 39
    assert units.loc["benomar_cell_area", "unit"] == "µm²" and features["benomar_cell_area"].between(30, 250).all()


def test_500_cells_in_500_grainy_photos_stay_under_10_mb(out, tmp_path):
    result = refresh(out)
    names = [f"{number}.jpg" for number in range(500)]
    cell, images = (
        result.cells.iloc[[0] * 500].assign(image=names),
        result.images.iloc[[1] * 500].assign(image=names, status="ok"),
    )
    images = images.assign(width=1024, height=768, um_per_px=0.15)
    labels = np.zeros((768, 1024), np.int32)
    x0, y0, x1, y1 = box = tuple(cell[["x0", "y0", "x1", "y1"]].iloc[0])
    labels[y0:y1, x0:x1] = 1
    grain = np.random.default_rng(0).integers(0, 256, (192, 256, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    first = album(tmp_path, images)["0.jpg"]
    for path, content in [*first.files(jpeg(grain), [traced(labels, labels, 1, box)]), *first.cell_files(grain, box)]:
        write_file(Path(path), content)
    html = sample_page(tally(cell, images, result.run), dict.fromkeys(names, first))
    assert html.count("<figcaption><b>") == 500 and 5e6 < len(html.encode()) < 10e6
