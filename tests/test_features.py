"""The standard measurements against independent libraries."""

import mahotas
import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.measure import regionprops

from wbc_nb.cao_features import cao_features
from wbc_nb.features import benomar_features, texture
from wbc_nb.geometry import Cutout
from wbc_nb.study.drawn import draw_cell

TYPES = ["band_neutrophil", "monocyte", "eosinophil", "plasma_cell"]


def cutout(label):
    drawn = draw_cell(label, seed=5)
    return Cutout(drawn.image, drawn.cell_labels > 0, drawn.nucleus_labels > 0, drawn.um_per_px)


@pytest.mark.parametrize("label", TYPES)
@pytest.mark.parametrize("distance", [1, 2])
def test_texture_agrees_with_mahotas(label, distance):
    cell = cutout(label)
    levels = np.where(cell.cytoplasm, cell.image[..., 0] // 8 + 1, 0)
    theirs = mahotas.features.haralick(levels, ignore_zeros=True, return_mean=True, distance=distance)
    ours = texture(cell.image[..., 0], cell.cytoplasm, distance)
    names = ["energy", "contrast", "correlation", "homogeneity", "entropy"]
    assert_allclose([ours[name] for name in names], theirs[[0, 1, 2, 4, 8]], rtol=1e-6)


@pytest.mark.parametrize("label", TYPES)
def test_shapes_agree_with_scikit_image_and_mahotas(label):
    cell = cutout(label)
    (whole,), (nucleus,) = (regionprops(mask.astype(int)) for mask in (cell.cell, cell.nucleus))
    benomar, cao = benomar_features(cell), cao_features(cell)
    assert_allclose(benomar["cell_area"], whole.area * 0.15**2)
    assert_allclose(benomar["cell_solidity"], whole.solidity, atol=0.02)
    assert_allclose(benomar["cell_perimeter"], whole.perimeter_crofton * 0.15)
    assert_allclose(cao["nucleus_perimeter"], nucleus.perimeter_crofton * 0.15)
    assert_allclose(cao["nucleus_hu"], nucleus.moments_hu[0])
    assert_allclose(cao["nucleus_eccentricity"], mahotas.features.eccentricity(cell.nucleus), atol=0.01)
    assert cao["nucleus_regions"] == mahotas.label(cell.nucleus, np.ones((3, 3)))[1]


@pytest.mark.parametrize("measure", [benomar_features, cao_features])
def test_turning_and_mirroring_change_little(measure):
    cell = cutout("band_neutrophil")
    turned = Cutout(*(np.ascontiguousarray(np.rot90(part)[::-1, ::-1]) for part in cell[:3]), cell.um_per_px)
    assert measure(turned) == pytest.approx(measure(cell), rel=0.08)
