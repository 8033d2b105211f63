"""A cell counts once, and two different cells are never merged."""

import cv2
import numpy as np
import pytest
from PIL import Image

import wbc_nb
from wbc_nb.counting.repeats import find_copies, find_repeats, sightings, thumbprint
from wbc_nb.files.images import read_image
from wbc_nb.files.labelled import read_labelled
from wbc_nb.geometry import rescale
from wbc_nb.masks import smoothed

SCALES = {"bccd": 0.07, "bcisc": 0.12, "chula": 0.17, "krd": 0.1, "pig": 0.6, "segpc": 0.18, "zheng": 0.13}


@pytest.fixture(scope="module")
def slide():
    return wbc_nb.draw_field(seed=4, labels=["lymphocyte", "segmented_neutrophil"] * 5, shape=(600, 1400)).image


def save(folder, **photos):
    folder.mkdir(exist_ok=True)
    for name, image in photos.items():
        Image.fromarray(image).save(folder / f"{name}.jpg", quality=90)


def test_overlapping_photos_count_each_cell_once(slide, tmp_path):
    save(tmp_path / "ada", a=slide[:, :800], b=np.rot90(slide[:, 300:1100] * 0.85).astype("u1"), c=slide[:, 600:])
    save(tmp_path / "bo", a=slide[:, :800])
    result = wbc_nb.count(tmp_path)
    cells = result.cells.set_index(result.cells["image"] + "#" + result.cells["cell"].astype(str))
    again = cells[cells["repeat_of"] != ""]
    assert result.summary["cells"][0] == 10 and len(again) >= 3 and not again["counted"].any()
    assert cells.loc[again["repeat_of"], "counted"].all() and set(again["sample"]) == {"ada"}
    assert set(result.images["status"]) == {"ok"}


def test_crops_are_never_merged_but_copies_are(tmp_path):
    image = wbc_nb.draw_field(seed=1, labels=["lymphocyte"], shape=(300, 300)).image
    save(tmp_path, a=image[:, 6:], b=image[:, :-6])
    Image.fromarray(image[:, 6:]).save(tmp_path / "copy.png")
    assert wbc_nb.count(tmp_path, method="benomar").cells["counted"].sum() == 1
    result = wbc_nb.count(tmp_path, method="benomar", crops=True)
    assert list(result.images["status"]) == ["ok", "ok", "duplicate"] and list(result.cells["counted"]) == [True, True]


def keypoints_agree(first, second):
    """A second opinion, by other means: many SIFT points fit one movement, which takes one cell onto the other."""
    found = []
    for path, box, um_per_px in (first, second):
        zoom, corner = um_per_px / 0.22, np.maximum(box[:2] - 25 / um_per_px, 0).astype(int)
        (left, top), (right, bottom) = corner, (box[2:] + 25 / um_per_px).astype(int)
        green = cv2.equalizeHist(smoothed(rescale(read_image(path)[top:bottom, left:right, 1], zoom), 1.5))
        points, descriptors = cv2.SIFT_create(contrastThreshold=0.01).detectAndCompute(green, None)
        found.append((np.array([point.pt for point in points]) / zoom + corner, descriptors))
    matches = [a for a, b in cv2.BFMatcher().knnMatch(found[0][1], found[1][1], 2) if a.distance < 0.8 * b.distance]
    move, fits = cv2.estimateAffinePartial2D(
        found[0][0][[m.queryIdx for m in matches]], found[1][0][[m.trainIdx for m in matches]]
    )
    x, y = move @ [*first[1].reshape(2, 2).mean(axis=0), 1]
    return fits.sum() >= 8 and second[1][0] < x < second[1][2] and second[1][1] < y < second[1][3]


def test_no_two_different_real_cells_are_merged(real_data):
    """Every field of every set, as one sample. The sets do hold some cells twice."""
    seen, cells, fields, prints = [], [], [], []
    for folder in sorted(real_data.glob("*/*/images")):
        um_per_px = SCALES[folder.parts[-3]]
        for labelled in read_labelled(folder.parent):
            image = read_image(labelled.path)
            corners = np.array([cell.box for cell in labelled.cells]).reshape(-1, 4)
            mask = np.zeros(image.shape[:2], np.uint8)
            for x0, y0, x1, y1 in corners:
                cv2.ellipse(mask, (((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0), 0), 1, -1)
            seen += sightings(image, mask, corners, um_per_px)
            cells += [(labelled.path, box, um_per_px) for box in corners]
            fields.append((labelled.path, np.array([0, 0, *image.shape[1::-1]]), um_per_px))
            prints.append(thumbprint(image))
    repeats, copies = find_repeats(seen, [path for path, _, _ in cells]), find_copies(prints)
    pairs = [(cells[a], cells[b]) for a, b in repeats.items()] + [(fields[a], fields[b]) for a, b in copies.items()]
    print(f"{len(fields)} fields, {len(cells)} cells, {len(repeats)} second sightings, {len(copies)} copies")
    assert len(cells) > 2000 and repeats
    assert [(a[0].name, b[0].name) for a, b in pairs if not keypoints_agree(a, b)] == []
