"""What users stored with a released version still opens whole.

`released/1` was written from drawn images by 0.1.0 (commit f25b642), in format version 1. Never write it anew.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wbc_nb
from wbc_nb.files.labelled import read_labelled
from wbc_nb.methods.catalogue import params_record, read_params
from wbc_nb.methods.learned import describe

LABELS = ["blast", "eosinophil", "hairy cell", "lymphocyte"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released/1", tmp_path / "lab")


def test_results_open_without_their_photos(wbc, stored):
    shutil.rmtree(stored / "photos")
    tables = {path: path.read_bytes() for path in stored.glob("results/*.csv")}
    (stored / "results/report.html").write_text("stale")
    assert wbc("report", stored / "results").returncode == 0
    assert {path: path.read_bytes() for path in tables} == tables
    assert (stored / "results/report.html").read_text(encoding="utf-8").count("data:image/jpeg") == 4 + 1
    assert sorted(wbc_nb.Review(stored / "results").count.cells["label"]) == LABELS
    assert len(read_labelled(stored / "results")) == 3


def test_corrections_survive_a_recount(stored):
    result = wbc_nb.count(stored / "photos", stored / "results")
    assert sorted(result.cells["label"]) == LABELS and result.unmatched.empty
    assert sorted(result.cells["review"]) == ["", "added", "confirmed", "relabelled"]


def test_a_parameter_file_keeps_its_values(stored):
    record = json.loads((stored / "params.json").read_text())["params"]
    assert params_record(read_params(stored / "params.json"))["params"].items() >= record.items()


def test_a_model_still_labels_its_cells(stored):
    cells = wbc_nb.analyse(stored / "photos/ada/1.jpg", model=stored / "model.onnx").cells
    assert list(cells["label"]) == ["monocyte", "lymphocyte", "eosinophil"]


def test_a_learned_model_is_handed_the_patches_that_it_was_fitted_to(stored):
    with np.load(stored / "patch.npz") as saved:
        cell = saved["cell"].astype(np.int32)
        np.testing.assert_allclose(describe(saved["image"], cell, cell, 0.18), saved["patch"], atol=3)
