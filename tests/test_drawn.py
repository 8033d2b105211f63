"""Properties that every drawn sample must have, whatever its seed."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import regionprops
from skimage.segmentation import clear_border

from wbc_nb.study.drawn import LABELS, draw_cell, draw_field, write_cells, write_fields

FOUR = ("lymphocyte", "monocyte", "segmented_neutrophil", "eosinophil")


def assert_consistent(field):
    cells, nuclei = field.cell_labels, field.nucleus_labels
    assert (field.image.dtype, cells.dtype, nuclei.dtype) == (np.uint8, np.int32, np.int32)
    assert field.image.shape == (*cells.shape, 3) == (*nuclei.shape, 3)
    assert np.unique(cells).tolist() == list(range(len(field.labels) + 1))
    assert np.array_equal(nuclei[nuclei > 0], cells[nuclei > 0])
    assert np.count_nonzero(cells[1:-1, 1:-1]) == np.count_nonzero(cells)
    for number, label in enumerate(field.labels, 1):
        assert ndimage.label(cells == number, np.ones((3, 3)))[1] == 1
        assert (nuclei == number).any() == (label not in ("platelet", "artefact"))


def read(path):
    with Image.open(path) as image:
        return np.array(image)


@pytest.mark.parametrize("specimen", ["blood", "marrow"])
@pytest.mark.parametrize(("seed", "um_per_px"), [(0, 0.07), (1, 0.15), (2, 0.15), (3, 0.3), (4, 0.6)])
def test_masks_and_labels_agree(specimen, seed, um_per_px):
    field = draw_field(specimen, seed=seed, shape=(300, 360), um_per_px=um_per_px)
    assert field.labels and field.um_per_px == um_per_px and field.image.shape == (300, 360, 3)
    assert_consistent(field)


@pytest.mark.parametrize("label", LABELS)
def test_every_type_is_drawn_alone_at_the_centre(label):
    for seed in range(3):
        field = draw_cell(label, seed=seed)
        assert_consistent(field)
        assert field.labels == (label,) and field.cell_labels[96, 96] == 1


def test_the_seed_decides_the_picture():
    first, again, other = (draw_field("marrow", seed=seed, shape=(240, 240)) for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image) and first.labels == again.labels
    assert not np.array_equal(first.cell_labels, other.cell_labels)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("touching", "patches"), [(False, 4), (True, 1)])
def test_cells_touch_only_when_asked(seed, touching, patches):
    field = draw_field(seed=seed, labels=FOUR, touching=touching, shape=(240, 240), um_per_px=0.25)
    assert_consistent(field)
    assert field.labels == FOUR and ndimage.label(field.cell_labels)[1] == patches
    areas = np.bincount(field.cell_labels.ravel())[1:]
    assert (FOUR[areas.argmin()], FOUR[areas.argmax()]) == ("lymphocyte", "monocyte")


def test_marrow_is_crowded():
    field = draw_field("marrow")
    assert ndimage.label(field.cell_labels)[1] < len(field.labels) > 2 * len(draw_field().labels)


def test_a_field_may_hold_red_cells_alone():
    field = draw_field(labels=[])
    assert field.labels == () and not field.cell_labels.any()
    green = field.image[..., 1]
    patches = regionprops(clear_border(ndimage.label(ndimage.binary_fill_holes(green < threshold_otsu(green)))[0]))
    assert np.median([patch.equivalent_diameter_area for patch in patches]) * 0.15 == pytest.approx(7.5, abs=0.4)


def test_the_nucleus_mask_lies_on_the_dark_pixels():
    field = draw_cell("band_neutrophil", blur=0, noise=0)
    inside = field.cell_labels > 0
    green = field.image[..., 1][inside]
    assert np.mean((green <= threshold_otsu(green)) == (field.nucleus_labels[inside] > 0)) > 0.98


@pytest.mark.parametrize("um_per_px", [0.1, 0.3, 0.6])
def test_sizes_are_in_micrometres(um_per_px):
    usual, scaled = (
        draw_cell("eosinophil", um_per_px=scale).cell_labels.sum() * scale**2 for scale in (0.15, um_per_px)
    )
    assert scaled == pytest.approx(usual, rel=0.03)


def test_only_dystrophic_plasma_cells_may_have_two_nuclei():
    def nuclei(label):
        return {ndimage.label(draw_cell(label, seed=seed).nucleus_labels)[1] for seed in range(12)}

    assert nuclei("dystrophic_plasma_cell") == {1, 2}
    assert nuclei("plasma_cell") == nuclei("segmented_neutrophil") == {1}


def test_a_cast_scales_each_band():
    plain, tinted = (draw_cell("blast", cast=cast).image.mean(axis=(0, 1)) for cast in [(1, 1, 1), (1, 0.8, 0.5)])
    assert tinted / plain == pytest.approx([1, 0.8, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["neutrofil"]}, "Cannot draw 'neutrofil'.*segmented_neutrophil"),
        ({"labels": "blast"}, "must be a list"),
        ({"specimen": "urine"}, "blood or marrow"),
        ({"labels": ["monocyte"] * 6, "shape": (200, 200)}, "Cannot fit 6"),
        ({"labels": ["monocyte"] * 6, "shape": (200, 200), "touching": True}, "Cannot fit 6"),
        ({"shape": (20, 20)}, "Cannot fit"),
        ({"shape": (0, 20)}, "shape"),
        ({"um_per_px": 0}, "um_per_px"),
        ({"cast": (1, 1)}, "three gains"),
        ({"uneven": 2}, "uneven"),
    ],
)
def test_impossible_fields_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        draw_field(**options)


def test_a_cell_larger_than_its_crop_is_refused():
    with pytest.raises(ValueError, match="Cannot fit 1"):
        draw_cell("monocyte", size=64)


def test_an_outlined_set_has_tight_boxes(tmp_path):
    table = pd.read_csv(write_fields(tmp_path / "set", 2, labels=FOUR, shape=(200, 260), um_per_px=0.3) / "cells.csv")
    assert list(table) == ["image", "cell", "x0", "y0", "x1", "y1", "label"]
    assert list(table.image.unique()) == ["drawn_000.png", "drawn_001.png"] and tuple(table.label) == FOUR * 2
    for row in table.itertuples():
        image, cells, nuclei = (read(tmp_path / "set" / part / row.image) for part in ("images", "cells", "nuclei"))
        y, x = np.nonzero(cells == row.cell)
        assert (row.x0, row.y0, row.x1, row.y1) == (x.min(), y.min(), x.max() + 1, y.max() + 1)
        assert image.shape == (200, 260, 3) and set(np.unique(nuclei)) == {0, 255} and cells[nuclei > 0].all()


def test_sets_of_different_seeds_share_no_cell(tmp_path):
    for seed in (0, 1):
        write_cells(tmp_path / str(seed), ["blast", "platelet"], 3, seed=seed)
    assert len(list(tmp_path.glob("0/blast/*.png"))) == 3
    assert len({read(path).tobytes() for path in tmp_path.rglob("*.png")}) == 12
