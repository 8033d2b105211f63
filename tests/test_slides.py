"""Whole slides, built from drawn fields whose cells are known."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.spatial import KDTree

import wbc_nb
from wbc_nb.counting import slides
from wbc_nb.files.album import album
from wbc_nb.study.drawn_slides import SIDE, write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "ada.tif"
    return path, write_slide(path, columns=16, rows=4)


@pytest.fixture(scope="module")
def counted(wbc, slide, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    wbc("count", slide[0], "-o", out, "--jobs", 2, "--features", "--geojson")
    return out


@pytest.fixture(scope="module")
def marrow():
    labels = ["erythroblast", "myelocyte", "band_neutrophil", "lymphocyte"] * 40
    return wbc_nb.draw_field("marrow", seed=3, shape=(1280, 2304), um_per_px=0.25, labels=labels)


def test_each_readable_cell_is_counted_once_in_the_slides_own_pixels(slide, counted):
    cells, truth = pd.read_csv(counted / "cells.csv"), slide[1]
    distances, nearest = KDTree(truth[["x", "y"]]).query(cells[["x", "y"]])
    assert distances.max() < 6 and sorted(nearest) == list(truth.index) and cells["counted"].all()
    assert (cells["label"] == truth["label"].to_numpy()[nearest]).mean() > 0.95
    assert ((cells["x0"] // 1024 != cells["x1"] // 1024) | (cells["y0"] // 1024 != cells["y1"] // 1024)).sum() > 10

    (image,) = pd.read_csv(counted / "images.csv").itertuples()
    assert (image.image, image.status, image.um_per_px, image.width) == ("ada.tif", "ok", 0.25, 16 * SIDE)
    assert all(f"12.5% {why}" in image.reason for why in ("blurred", "too thick", "empty"))


def test_outlines_and_features_follow_their_cells(counted):
    cells, features = pd.read_csv(counted / "cells.csv"), pd.read_csv(counted / "features.csv")
    boxed = (cells["x1"] - cells["x0"]) * (cells["y1"] - cells["y0"]) * 0.25**2
    assert (features["benomar_cell_area"] / boxed).between(0.68, 0.88).all()
    outlines = json.loads((counted / "geojson/ada.tif.geojson").read_bytes())["features"]
    corners = [np.min(one["geometry"]["coordinates"][0], axis=0) for one in outlines]
    np.testing.assert_allclose(corners, cells[["x0", "y0"]], atol=2)


def test_the_report_maps_where_it_counted(counted, page):
    page.goto((counted / "report.html").as_uri())
    assert page.locator(".slide img").evaluate("picture => picture.naturalWidth") == 1024
    assert "62.5% counted" in page.locator(".slide figcaption").inner_text()


def test_a_slides_cells_can_be_reviewed_and_learned_from(counted, tmp_path):
    out = shutil.copytree(counted, tmp_path / "out")
    review = wbc_nb.Review(out)
    review.confirm([f"ada.tif#{number}" for number in range(1, 16)])
    assert sum(wbc_nb.train(out, cross_validate=False).counts.values()) == 15
    with pytest.raises(ValueError, match="too coarse"):
        review.add("ada.tif", 5, 5, "blast")


def test_a_repeated_count_reads_no_tile_again(slide, counted, tmp_path, monkeypatch):
    out = shutil.copytree(counted, tmp_path / "out")
    monkeypatch.setattr(slides, "_count_tile", None)
    wbc_nb.count(slide[0], out, jobs=1, features=True)
    assert (out / "cells.csv").read_bytes() == (counted / "cells.csv").read_bytes()


def test_it_stops_at_enough_cells_from_all_over(slide, tmp_path):
    one, two = (wbc_nb.count(slide[0], tmp_path / str(jobs), stop_at=20, jobs=jobs) for jobs in (1, 2))
    (page,) = album(tmp_path / "1", one.images).values()
    boxes = one.cells[["x0", "y0", "x1", "y1"]].to_numpy()
    wanted = {page.path(), *(page.path(box, suffix) for box in boxes for suffix in (".jpg", ".preview.jpg"))}
    assert set(tmp_path.glob("1/pictures/*.jpg")) == wanted
    assert one.cells.equals(two.cells) and 20 <= len(one.cells) < 25 and "not needed" in one.images["reason"][0]
    assert len(set(zip(one.cells["x"] // (5 * SIDE), one.cells["y"] // (2 * SIDE), strict=True))) == 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("aperio.svs", {"description": "Aperio Image Library v1\n2304x1280|AppMag = 40|MPP = 0.25", "metadata": None}),
        ("levels.ome.tif", {"subifds": 1, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}}),
        ("72 dpi.tif", {"subifds": 1, "resolution": (72, 72), "metadata": None}),
    ],
)
def test_crowded_seams_and_each_way_to_state_the_scale(marrow, tmp_path, name, options):
    with tifffile.TiffWriter(tmp_path / name) as tiff:
        tiff.write(marrow.image, tile=(256, 256), compression="zlib", **options)
        if "subifds" in options:
            tiff.write(marrow.image[::4, ::4], tile=(256, 256), subfiletype=1, metadata=None)
    shutil.copy(tmp_path / name, tmp_path / f"copy of {name}")
    result = wbc_nb.count(tmp_path, specimen="marrow")
    assert sorted(result.images["status"]) == ["duplicate", "ok"] and "counted" in "".join(result.images["reason"])
    assert result.images["um_per_px"].max() == pytest.approx(0.25, rel=0.1 * ("dpi" in name))
    assert len(result.cells) == pytest.approx(len(marrow.labels), abs=2)
    assert not KDTree(result.cells[["x", "y"]]).query_pairs(16)


def test_slides_that_cannot_be_counted_get_a_cause(wbc, slide, tmp_path):
    (tmp_path / "cut.svs").write_bytes(slide[0].read_bytes()[:2_000_000])
    (tmp_path / "text.ndpi").write_text("no slide")
    tifffile.imwrite(tmp_path / "blank.svs", np.full((2048, 2048, 3), 240, np.uint8), tile=(256, 256))
    wbc("count", tmp_path, "-o", tmp_path / "out", status=3)
    images = pd.read_csv(tmp_path / "out/images.csv")
    assert list(images["status"]) == ["not_smear", "unreadable", "unreadable"] and images["reason"].notna().all()


def test_without_the_extra_it_says_what_to_install(slide, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    assert "wbc_nb[slides]" in wbc_nb.count(slide[0]).images["reason"][0]


def test_a_count_that_fails_leaves_no_slide_open(slide, tmp_path, monkeypatch):
    from wbc_nb.counting import slides

    def full(outcome, folder):
        raise OSError("the disk is full")

    monkeypatch.setattr(slides, "written", full)
    with pytest.raises(OSError, match="the disk is full"):
        wbc_nb.count(slide[0], tmp_path / "out", jobs=1)
    assert slides.open_slide.cache_info().currsize == 0  # or a later count would read a replaced file's old content
