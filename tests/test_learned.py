"""The learned method, as a user meets it."""

import subprocess
import sys
from functools import partial

import cv2
import numpy as np
import pytest
import skimage.data
from sklearn.datasets import load_sample_image

import wbc_nb
from wbc_nb.cell_types import parent
from wbc_nb.colour import white_point
from wbc_nb.files.images import read_image
from wbc_nb.files.models import WEIGHTS, bundled_model
from wbc_nb.geometry import boxes, match_boxes, rescale
from wbc_nb.maps import outline
from wbc_nb.methods.learned import LearnedParams, segment
from wbc_nb.methods.scale import bundled_network, run_network
from wbc_nb.study.augment import density, rephotograph
from wbc_nb.study.demo import DEMO_FIELDS, run_demo
from wbc_nb.study.drawn import draw_cell, draw_field, write_cells

TYPES = ["eosinophil", "lymphocyte", "monocyte", "neutrophil"]


@pytest.fixture(scope="module")
def drawn():
    return draw_field(seed=11, labels=["segmented_neutrophil", "lymphocyte", "eosinophil", "monocyte"])


def counted(field):
    return sorted(field.cells.loc[field.cells["counted"], "label"].map(parent))


def test_the_demo_labels_every_cell_rightly(tmp_path):
    cells = run_demo(tmp_path / "demo").cells
    called = [sorted(labels) for _, labels in cells.groupby("image")["label"]]
    assert called == [sorted(labels) for labels in DEMO_FIELDS]


@pytest.mark.parametrize("zoom", [0.3, 1, 6])
@pytest.mark.parametrize("cast", [(1, 1, 1), (1, 0.85, 0.6), (0.5, 0.65, 0.7)])
def test_it_needs_no_scale_or_white_balance(drawn, zoom, cast):
    field = wbc_nb.analyse(cv2.transform(rescale(drawn.image, zoom), np.diag(cast)))
    assert counted(field) == TYPES
    assert field.um_per_px == pytest.approx(drawn.um_per_px / zoom, rel=0.1)
    assert ((field.nucleus_labels == 0) | (field.nucleus_labels == field.cell_labels)).all()


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 0, 0), (255, 255, 0), (0, 160, 0), (0, 0, 255), (70, 20, 120)])
def test_red_cells_arrows_and_scale_bars_are_not_counted(colour):
    image = draw_field(seed=5, labels=[]).image.copy()
    cv2.arrowedLine(image, (100, 100), (220, 180), colour, 14, tipLength=0.4)
    cv2.rectangle(image, (480, 430), (600, 450), (0, 0, 0), -1)
    field = wbc_nb.analyse(image)
    assert (field.status, counted(field)) == ("ok", [])


def assert_the_finder_loses_nothing(image, um_per_px, seed):
    restained = rephotograph(density(image, white_point(image)), um_per_px, 225, np.random.default_rng(seed))
    segmenter = partial(run_network, bundled_network("segmenter"))
    everywhere = outline(restained, um_per_px, segmenter, **vars(LearnedParams()))[0]
    found = segment(restained, um_per_px, LearnedParams())[0]
    assert len(match_boxes(boxes(everywhere), boxes(found))) == everywhere.max() == found.max()
    assert ((everywhere > 0) != (found > 0)).sum() <= 0.03 * (everywhere > 0).sum()
    return found.max()


@pytest.mark.parametrize("seed", range(8))
def test_the_finder_loses_no_cell_of_a_wide_field_in_any_colours(seed):
    field = draw_field(seed=seed, shape=(700, 1000), um_per_px=0.3, labels=["plasma_cell", "lymphocyte", "monocyte"])
    assert assert_the_finder_loses_nothing(field.image, field.um_per_px, seed) >= 3


def test_a_crop_of_a_platelet_gets_its_row():
    field = wbc_nb.analyse(draw_cell("platelet", seed=4).image, crops=True)
    assert (list(field.cells["label"]), field.cell_labels[96, 96]) == (["platelet"], 1)


@pytest.mark.parametrize(
    ("status", "spoil"),
    [
        ("grey", lambda image: image[..., 1]),
        ("blurred", lambda image: cv2.GaussianBlur(image, (0, 0), 12)),
        ("not_smear", lambda _: load_sample_image("china.jpg")),
        ("not_smear", lambda _: skimage.data.chelsea()),
        ("not_smear", lambda _: np.uint8(skimage.data.page()[..., None] * np.array([1, 0.95, 0.8]))),
        ("not_smear", lambda image: np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)),
        ("not_smear", lambda image: np.full_like(image, (240, 225, 210))),
    ],
)
@pytest.mark.parametrize("um_per_px", [None, 0.15])
def test_what_cannot_be_read_gets_a_status_and_no_cells(drawn, status, spoil, um_per_px):
    field = wbc_nb.analyse(spoil(drawn.image), um_per_px=um_per_px)
    assert (field.status, len(field.cells), field.cell_labels.any()) == (status, 0, False)
    assert field.reason


def test_training_adds_a_label_and_keeps_the_bundled_types(tmp_path):
    write_cells(tmp_path / "cells", ["monocyte", "segmented_neutrophil", "basophil"], per_label=6)
    (tmp_path / "cells/segmented_neutrophil").rename(tmp_path / "cells/neutrophil")
    (tmp_path / "cells/basophil").rename(tmp_path / "cells/mast_cell")
    model = wbc_nb.train(tmp_path / "cells", tmp_path / "own.onnx", jobs=1).model
    assert model.classes == [*bundled_model("learned").classes, "mast_cell"]

    wanted = {"basophil": "mast_cell"} | {label: label for label in ("segmented_neutrophil", "blast", "eosinophil")}
    for label, answer in wanted.items():
        cells = wbc_nb.analyse(draw_cell(label, seed=77).image, model=tmp_path / "own.onnx", crops=True).cells
        assert list(cells["label"]) == [answer]


def test_counting_and_refitting_never_import_pytorch(tmp_path):
    write_cells(tmp_path, ["monocyte", "lymphocyte"], per_label=2)
    script = f"import sys, wbc_nb; wbc_nb.train({str(tmp_path)!r}, jobs=1); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_weights_fit_in_25_megabytes():
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 25e6


def test_real_red_cells_are_not_counted(real_data):
    assert wbc_nb.evaluate(real_data / "chula/test").measures["counted_cells"] == 0


def test_the_finder_loses_no_real_cell(real_data):
    paths = sorted((real_data / "krd/train/images").iterdir())[::10]
    assert sum(assert_the_finder_loses_nothing(read_image(path), 0.1, n) for n, path in enumerate(paths)) >= len(paths)


def test_a_lab_that_it_has_never_seen(real_data):
    measures = wbc_nb.evaluate(real_data / "bcisc/test").measures
    assert measures["f1"] > 0.98 and measures["cell_dice"] > 0.945 and measures["balanced_accuracy"] > 0.9
