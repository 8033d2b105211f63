"""A miniature of the recipe of the bundled networks, on drawn images."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

from wbc_nb.files.labelled import LabelledCell
from wbc_nb.files.models import read_model
from wbc_nb.methods.last_layer import take_apart
from wbc_nb.methods.scale import run_network, survey_image
from wbc_nb.study.drawn import draw_cell
from wbc_nb.study.examples import Example, drawn_examples
from wbc_nb.study.recipe import retrain, train_networks
from wbc_nb.study.training_cells import CLASSES

NETWORKS = ("scale.onnx", "segmenter.onnx", "finder.onnx", "learned.onnx")


@pytest.fixture(scope="module")
def examples():
    """Drawn images, with each kind of label that the public sets have."""
    fields = drawn_examples(5)
    crops = [
        Example(draw_cell(label).image, "raabin", 0.15, (LabelledCell(label),), crop=True, held_out=held_out)
        for label, held_out in [("lymphocyte", False), ("platelet", False), ("monocyte", True)]
    ]
    boxed = replace(fields[3], source="bccd", cell_labels=None)
    partial = replace(fields[4], source="segpc", cell_labels=np.uint8(fields[4].cell_labels == 1), nuclei=None)
    return [*fields[:3], boxed, replace(partial, cells=partial.cells[:1]), *crops]


@pytest.fixture(scope="module")
def trained(examples, tmp_path_factory):
    out = tmp_path_factory.mktemp("networks")
    train_networks(examples, out, ["drawn"], fraction=0.0005, pretrained=False)
    return out


def test_the_recipe_gives_networks_that_counting_can_run(trained, examples):
    look = survey_image(examples[0].image, (trained / "scale.onnx").read_bytes())
    assert look.um_per_px > 0 and 0 <= look.smear <= 1

    maps = run_network((trained / "segmenter.onnx").read_bytes(), examples[0].image[None, :96, :160].copy())
    assert maps.shape == (1, 3, 96, 160) and np.isfinite(maps).all()

    blocks = run_network((trained / "finder.onnx").read_bytes(), examples[0].image[None, :48, :80].copy())
    assert blocks.shape == (1, 2, 6, 10) and np.isfinite(blocks).all()

    model = read_model(trained / "learned.onnx")
    assert (model.method, model.classes, model.about("training_sets")) == ("learned", list(CLASSES), ["drawn"])
    np.testing.assert_allclose(model.probabilities(examples[0].image[None, :96, :96]).sum(), 1, atol=1e-4)
    assert take_apart(model)[1].memory.shape == (len(CLASSES), 32, 640)


def test_the_recipe_is_seeded(trained, examples, tmp_path):
    train_networks(examples, tmp_path, ["drawn"], fraction=0.0005, pretrained=False)
    assert [name for name in NETWORKS if (tmp_path / name).read_bytes() != (trained / name).read_bytes()] == []


@pytest.mark.parametrize(
    ("options", "message"), [({"leave_out": ["bcisc"]}, "no set 'bcisc'"), ({"fraction": 0}, "above 0")]
)
def test_wrong_options_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        retrain(tmp_path, tmp_path / "out", **options)
