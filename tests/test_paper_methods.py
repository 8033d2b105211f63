"""What both papers' methods must do, on drawn fields with known answers and on real ones."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import wbc_nb
from wbc_nb.classify import CLASSIFIERS, dice, make_classifier
from wbc_nb.files.labelled import read_labelled
from wbc_nb.geometry import rescale
from wbc_nb.methods.catalogue import get_method
from wbc_nb.study.classical import at_most
from wbc_nb.study.drawn import draw_cell, draw_field

THREE = ["segmented_neutrophil", "lymphocyte", "monocyte"]
both = pytest.mark.parametrize("method", ["benomar", "cao"])


@both
@pytest.mark.parametrize(("factor", "cast"), [(0.5, (1, 1, 1)), (1, (0.7, 1, 0.8)), (3, (1, 0.9, 0.6))])
def test_scale_and_lamp_do_not_matter(method, factor, cast):
    drawn = draw_field(seed=7, labels=THREE, cast=cast, uneven=0.3)
    field = wbc_nb.analyse(rescale(drawn.image, factor), method)
    truth = rescale(np.uint8(255) * (drawn.cell_labels > 0), factor) > 127
    assert len(field.cells) == 3
    assert dice(field.cell_labels > 0, truth) > 0.9
    assert ((field.nucleus_labels == 0) | (field.nucleus_labels == field.cell_labels)).all()


@both
@pytest.mark.parametrize("seed", range(4))
def test_lobes_are_one_cell_and_touching_lymphocytes_two(method, seed):
    lobed = draw_field(seed=seed, shape=(300, 300), labels=["segmented_neutrophil"])
    pair = draw_field(seed=seed, shape=(300, 300), labels=["lymphocyte"] * 2, touching=True)
    assert [len(wbc_nb.analyse(drawn.image, method).cells) for drawn in (lobed, pair)] == [1, 2]


@both
def test_three_lobes_without_threads_are_one_cell(method):
    image = draw_field(seed=1, shape=(300, 300), labels=[]).image.copy()
    rows, columns = np.mgrid[-150:150, -150:150]
    image[np.hypot(rows, columns) < 52] = 238
    image[np.hypot(rows, columns) < 44] = (215, 185, 210)
    for y, x in [(-21, 0), (11, -19), (11, 19)]:
        image[np.hypot(rows - y, columns - x) < 14] = (90, 40, 140)
    field = wbc_nb.analyse(image, method, um_per_px=0.15)
    assert list(field.features("cao")["nucleus_regions"]) == [3]


@both
def test_a_crop_gives_its_central_object_even_beside_a_white_cell(method):
    image = draw_cell("platelet", size=256).image.copy()
    image[:96, :96] = draw_cell("lymphocyte", size=96).image
    (cell,) = wbc_nb.analyse(image, method, crops=True, um_per_px=0.15).cells.itertuples()
    assert np.hypot(cell.x - 128, cell.y - 128) < 10


@both
@pytest.mark.parametrize("params", ["default", "paper"])
@pytest.mark.parametrize("crops", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (40, 30), (200, 200)])
def test_odd_images_give_consistent_outlines(method, params, crops, shape):
    chosen, rng = get_method(method), np.random.default_rng(0)
    blocks = np.kron(rng.integers(0, 256, (30, 30, 3)), np.ones((10, 10, 1)))[: shape[0], : shape[1]]
    for pixels in (np.zeros((*shape, 3)), np.full((*shape, 3), 255), rng.integers(0, 256, (*shape, 3)), blocks):
        image = pixels.astype(np.uint8)
        for um_per_px in (0.02, 0.3):
            cells, nuclei = chosen.segment(image, um_per_px, chosen.presets[params], crops)
            vectors = chosen.describe(image, cells, nuclei, um_per_px)
            assert cells.shape == nuclei.shape == shape
            assert len(vectors) == cells.max() <= (1 if crops else np.inf)
            assert np.isfinite(vectors).all()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_a_model_file_answers_as_its_estimator_did(classifier, classes):
    labels = [f"type é{number % classes}" for number in range(120)]
    vectors = np.random.default_rng(0).normal(np.arange(120)[:, None] % classes, 2, (120, 39)).astype(np.float32)
    model = get_method("cao").fit(vectors[:80], labels[:80], classifier, ["made up"])
    estimator = make_classifier(classifier, labels).fit(vectors[:80], labels[:80])
    assert model.classes == list(estimator.classes_)
    np.testing.assert_allclose(model.probabilities(vectors[80:]), estimator.predict_proba(vectors[80:]), atol=1e-3)


@parametrize_with_checks([wbc_nb.Segmenter("benomar"), wbc_nb.FeatureExtractor()])
def test_estimator_contract(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize(
    ("name", "floors"),
    [("zheng", {"cell_dice": 0.92, "nucleus_dice": 0.93}), ("krd", {"f1": 0.9}), ("bccd", {"f1": 0.9})],
)
def test_real_outlines(real_data, method, name, floors):
    measures = wbc_nb.evaluate(at_most(read_labelled(real_data / name / "test"), 81), method=method, jobs=1).measures
    assert {key: measures[key] for key, floor in floors.items() if measures[key] < floor} == {}


@both
def test_red_cells_alone_give_no_cell(real_data, method):
    assert wbc_nb.count(real_data / "chula/test/images", method=method).cells.empty
