"""The command line: exit statuses, files, workers, and what happens to a folder when things go wrong."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import wbc_nb
from wbc_nb.files.results import results_folder, write_file
from wbc_nb.study.drawn import write_cells
from wbc_nb.views.cli import app


def run(*arguments, status=0):
    """The command, within this process."""
    answer = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert answer.exit_code == status, answer.output
    return answer


def contents(folder, pattern="**/[!.]*"):
    files = (path for path in folder.glob(pattern) if path.is_file() and path.parent.name != ".journal")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patients")
    for seed, name in enumerate(["ada/1.jpg", "ada/day 2/1.jpg", "bö/1.jpg", "bö/2.jpg"]):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(wbc_nb.draw_field(seed=seed, labels=["segmented_neutrophil", "lymphocyte"]).image).save(
            folder / name, quality=92
        )
    return folder


def test_help_imports_nothing_heavy_and_a_count_no_plots(patients, tmp_path):
    script = (
        "import sys; from wbc_nb.views.cli import app; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )

    def imported(*arguments):
        return set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())

    assert not {"numpy", "pandas", "jinja2"} & imported("--help")
    counting = imported("count", patients / "ada/1.jpg", "-o", tmp_path / "out")
    assert "numpy" in counting and not {"matplotlib", "sklearn", "ipywidgets", "torch"} & counting


def test_demo_leaves_a_report_and_can_be_repeated(wbc, tmp_path):
    assert "25-cell count" in wbc("demo", cwd=tmp_path).stdout
    assert "25-cell count" in run("demo", "-o", tmp_path / "wbc-demo").output
    assert "25 of 100 cells: take more photos" in (tmp_path / "wbc-demo/report.html").read_text(encoding="utf-8")


def test_unreadable_files_give_status_3_and_litter_is_passed_over(patients, tmp_path):
    photos = shutil.copytree(patients / "bö", tmp_path / "photos")
    (photos / "cut.jpg").write_bytes((photos / "1.jpg").read_bytes()[:20_000])
    for name in ("empty.png", "Thumbs.db", "._1.jpg"):
        (photos / name).touch()
    assert "unreadable: empty.png (the file is empty)" in run("count", photos, "-o", tmp_path / "out", status=3).output
    images = pd.read_csv(tmp_path / "out/images.csv")
    assert images[["image", "status", "cells"]].values.tolist() == [
        ["1.jpg", "ok", 2],
        ["2.jpg", "ok", 2],
        ["cut.jpg", "unreadable", 0],
        ["empty.png", "unreadable", 0],
    ]


@pytest.mark.parametrize("readable", [True, False])
def test_a_count_without_cells_has_all_its_files(readable, tmp_path):
    Image.fromarray(wbc_nb.draw_field(labels=[]).image).save(tmp_path / "red.png")
    if not readable:
        (tmp_path / "red.png").write_text("no image")
    exports = "--masks", "--features", "--geojson", "--cell-images"
    run("count", tmp_path / "red.png", "-o", tmp_path / "out", *exports, status=0 if readable else 3)
    assert pd.read_csv(tmp_path / "out/cells.csv").empty and pd.read_csv(tmp_path / "out/features.csv").empty
    assert pd.read_csv(tmp_path / "out/differential.csv")["percent"].isna().all()
    assert "0 of 100 cells" in run("report", tmp_path / "out").output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "otsu"], "no method 'otsu'"),
        (["--specimen", "urine"], "blood or marrow"),
        (["--um-per-px", "150"], "must lie between"),
        (["--model", "absent.onnx"], "no model file"),
        (["--sheet", "absent.csv"], "no file absent.csv"),
        (["--jobs", "0"], "at least 1"),
        (["absent"], "does not exist"),
        (["--colour"], "No such option"),
    ],
)
def test_wrong_use_gives_status_2_and_its_cause(options, cause, patients, tmp_path):
    assert cause in run("count", patients, "-o", tmp_path / "out", *options, status=2).output
    assert not contents(tmp_path)


def test_train_then_count_with_the_model(patients, tmp_path):
    write_cells(tmp_path / "cells", ["lymphocyte", "segmented_neutrophil"], per_label=8)
    (tmp_path / "cells/lymphocyte").rename(tmp_path / "cells/=small")
    run("train", tmp_path / "cells", "-o", tmp_path / "own.onnx", "--method", "benomar")
    run("count", patients, "-o", tmp_path / "out", "--model", tmp_path / "own.onnx")
    assert pd.read_csv(tmp_path / "out/cells.csv")["label"].value_counts().to_dict() == {
        "'=small": 4,
        "segmented_neutrophil": 4,
    }
    assert json.loads((tmp_path / "out/run.json").read_text())["method"] == "benomar"
    assert (
        json.loads(run("evaluate", tmp_path / "cells", "--model", tmp_path / "own.onnx", "--json").stdout)["accuracy"]
        == 1
    )


def test_the_number_of_workers_changes_no_file(wbc, patients, tmp_path):
    run("count", patients, "-o", tmp_path / "one", "--masks", "--jobs", 1)
    wbc("count", patients, "-o", tmp_path / "two", "--masks", "--jobs", 2)
    one, two = (contents(tmp_path / name) | {Path("run.json"): b""} for name in ("one", "two"))
    assert one == two and Path("masks/ada/day 2/1.jpg.cells.png") in one


def test_sheets_read_the_same_however_they_were_saved(patients, tmp_path):
    rows = [
        ["sample", "specimen", "um_per_px", "white_count"],
        ["ada", "blood", 0.15, 12.5],
        ["bö", "marrow", 0.16, None],
    ]
    with (tmp_path / "clean.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    saved = (
        "Ward 5;;;\r\n\r\nSAMPLE;Specimen;µm/px;WBC (10^9/L)\r\nAda ;Blood;0,15;12,5\r\n;;;\r\nBÖ;Bone marrow;0,16;\r\n"
    )
    (tmp_path / "excel.csv").write_bytes(saved.encode("utf-8-sig"))
    book = openpyxl.Workbook()
    for row in (["Ward 5"], [], *rows):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    (tmp_path / "ranges.csv").write_text("Label;Low;High\nTotal;5;15,5\nLymphocytes;2,0;8,0\n")
    for name in ("clean.csv", "excel.csv", "book.xlsx"):
        run("count", patients, "-o", tmp_path / "out", "--sheet", tmp_path / name, "--ranges", tmp_path / "ranges.csv")
        assert list(pd.read_csv(tmp_path / "out/images.csv")["um_per_px"]) == [0.15, 0.15, 0.16, 0.16]
        assert list(pd.read_csv(tmp_path / "out/summary.csv")["specimen"]) == ["blood", "marrow"]
        row = pd.read_csv(tmp_path / "out/differential.csv", index_col=["sample", "label"]).loc["ada"].loc["lymphocyte"]
        assert list(row[["absolute", "range_low", "range_high"]]) == [6.25, 2, 8]
        assert "range" not in list(pd.read_csv(tmp_path / "out/flags.csv")["kind"])


def test_results_inside_the_input_are_not_input(patients, tmp_path):
    photos = shutil.copytree(patients, tmp_path / "photos")
    arguments = "count", photos, "-o", photos / "ada/results", "--masks", "--cell-images"
    run(*arguments)
    first = contents(photos)
    run(*arguments)
    assert contents(photos) == first
    assert (
        "would replace"
        in run("count", photos / "ada/results/cell_images", "-o", photos / "ada/results", status=2).output
    )


def test_a_folder_of_the_users_is_never_overwritten(patients, tmp_path):
    (tmp_path / "cells.csv").write_text("mine")
    assert "not the results of a count" in run("count", patients, "-o", tmp_path, status=2).output
    assert contents(tmp_path, "*") == {Path("cells.csv"): b"mine"}


@pytest.mark.skipif(os.name != "posix", reason="limits on file size are POSIX's")
def test_a_full_disk_gives_status_1_and_leaves_earlier_results_whole(wbc, patients, tmp_path):
    import resource

    run("count", patients / "ada", "-o", tmp_path)
    before = contents(tmp_path)
    done = wbc(
        "count",
        patients,
        "-o",
        tmp_path,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert f"cannot write to {tmp_path}" in done.stderr and contents(tmp_path) == before


@pytest.mark.skipif(os.name != "posix", reason="these permissions are POSIX's")
@pytest.mark.parametrize("locked", [".", "masks", "masks/a.png"])
def test_anything_read_only_leaves_earlier_results_whole(locked):
    def write(text):
        with results_folder(out, {"package": "wbc_nb"}) as folder:
            for name in ("cells.csv", "masks/a.png"):
                write_file(folder / name, text)

    user = os.geteuid()
    os.seteuid(user or 65534)  # nothing is read-only to root
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
            out = Path(temporary) / "out"
            write("old")
            before = contents(out)
            (out / locked).chmod(0o555)
            with pytest.raises(OSError, match="cannot write to .*Permission denied"):
                write("new")
            assert contents(out) == before
    finally:
        os.seteuid(user)
