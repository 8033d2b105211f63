"""`wbc evaluate` on other people's labels, by patient, and against manual counts."""

import json
import shutil

import pandas as pd
import pytest
from PIL import Image
from test_cli import run

import wbc_nb
from wbc_nb.study.drawn import draw_cell, write_fields

NAMES = {"lymphocyte": "LYT", "eosinophil": "EOS", "red": "RBC"}


def write_voc(folder, cells):
    (folder / "Annotations").mkdir()
    for image, rows in cells.groupby("image"):
        objects = "".join(
            f"<object><name>{c.label}</name><bndbox><xmin>{c.x0 + 1}</xmin><ymin>{c.y0 + 1}</ymin>"
            f"<xmax>{c.x1}</xmax><ymax>{c.y1}</ymax></bndbox></object>"
            for c in rows.itertuples()
        )
        (folder / "Annotations" / image).with_suffix(".xml").write_text(f"<annotation>{objects}</annotation>")


def write_yolo(folder, cells):
    (folder / "labels").mkdir()
    (folder / "data.yaml").write_text("names:\n  0: LYT\n  1: EOS\n  2: RBC\n")
    for image, rows in cells.groupby("image"):
        numbers = [
            (
                list(NAMES.values()).index(c.label),
                (c.x0 + c.x1) / 1280,
                (c.y0 + c.y1) / 960,
                (c.x1 - c.x0) / 640,
                (c.y1 - c.y0) / 480,
            )
            for c in rows.itertuples()
        ]
        (folder / "labels" / image).with_suffix(".txt").write_text(
            "\r\n".join(" ".join(map(str, row)) for row in numbers)
        )


def write_coco(folder, cells):
    record = {
        "images": [{"id": name, "file_name": name, "width": 640, "height": 480} for name in cells["image"].unique()],
        "categories": [{"id": name, "name": name} for name in NAMES.values()],
        "annotations": [
            {"image_id": c.image, "category_id": c.label, "bbox": [c.x0, c.y0, c.x1 - c.x0, c.y1 - c.y0]}
            for c in cells.itertuples()
        ],
    }
    (folder / "instances.json").write_text(json.dumps(record))


@pytest.mark.filterwarnings("always::wbc_nb.files.annotations.LabelWarning")
@pytest.mark.parametrize("write", [write_voc, write_yolo, write_coco])
def test_other_formats_with_a_label_map(write, tmp_path):
    cells = pd.read_csv(write_fields(tmp_path / "ours", 2, labels=["lymphocyte", "eosinophil"]) / "cells.csv")
    extra = cells[:2].assign(
        label=["red", "lymphocyte"], x0=5, y0=5, x1=[50, 5], y1=50
    )  # a red cell, and a box of no area
    shutil.copytree(tmp_path / "ours/images", tmp_path / "theirs/images")
    write(tmp_path / "theirs", pd.concat([cells, extra]).replace({"label": NAMES}))
    (tmp_path / "map.csv").write_text("From;To\nLYT;Lymphocyte\nEOS;eosinophil\n")

    answer = run("evaluate", tmp_path / "theirs", "--label-map", tmp_path / "map.csv", "--json")
    assert [json.loads(answer.stdout)[name] for name in ("labelled_cells", "f1", "accuracy")] == [4, 1, 1]
    assert answer.stderr.count("has no area") == 1
    assert "lack of a label map: EOS, LYT" in run("evaluate", tmp_path / "theirs", "--method", "benomar").stderr


def test_folds_keep_patients_apart_and_copies_are_reported(tmp_path):
    """Each patient has a label of their own, so only a leak could get a cell right."""
    for patient, label in enumerate(["lymphocyte", "eosinophil", "monocyte"]):
        (tmp_path / "set" / label).mkdir(parents=True)
        for seed in range(4):
            Image.fromarray(draw_cell(label, seed=seed).image).save(tmp_path / "set" / label / f"p{patient}_{seed}.png")
    options = tmp_path / "set", "--method", "benomar", "--patient-pattern", "^p[0-9]+"
    assert json.loads(run("evaluate", *options, "--folds", 3, "--json").stdout)["accuracy"] == 0

    shutil.copy(tmp_path / "set/lymphocyte/p0_0.png", tmp_path / "set/monocyte/p2_9.png")
    assert "number of patients, 2" in run("evaluate", *options, "--folds", 3, status=2).output
    assert (
        "Duplicates: 1, of which 1 have conflicting labels"
        in run("evaluate", *options, "-o", tmp_path / "tables").stdout
    )
    assert list(pd.read_csv(tmp_path / "tables/patients.csv")["labelled_cells"]) == [4, 4, 5]
    assert (tmp_path / "tables/bland_altman.png").exists()


def test_a_count_against_manual_counts(tmp_path):
    for seed, lymphocytes in enumerate([1, 2, 3]):
        (tmp_path / f"photos/00{seed}").mkdir(parents=True)
        drawn = wbc_nb.draw_field(seed=seed, labels=["lymphocyte"] * lymphocytes + ["eosinophil"] * (4 - lymphocytes))
        Image.fromarray(drawn.image).save(tmp_path / f"photos/00{seed}/1.png")
    wbc_nb.count(tmp_path / "photos", tmp_path / "out")
    (tmp_path / "manual.csv").write_text("Sample;Lymphocytes;Eosinophils\n0;50;150\n1;96;104\n2;142;58\n")

    arguments = "evaluate", tmp_path / "out", "--manual", tmp_path / "manual.csv"
    limits = json.loads(run(*arguments, "--json", "-o", tmp_path / "agreement").stdout)
    assert limits["lymphocyte"] == {"samples": 3, "bias": 2, "low": -1.92, "high": 5.92}
    assert Image.open(tmp_path / "agreement/bland_altman.png").width > 500
    assert "holds the results of `wbc count`" in run(*arguments, "-o", tmp_path / "out", status=2).output
