"""The review loop: in Chromium, and through moves and recounts."""

import contextlib
import random
import re
import shutil
import subprocess
import urllib.request

import pandas as pd
import psutil
import pytest
from PIL import Image

import wbc_nb
from wbc_nb.files.labelled import read_labelled
from wbc_nb.views.gallery import Gallery

OWN = "<img src=x>"  # a label of the lab's own, which must stay text


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Eight photos, each of two eosinophils and two lymphocytes clear of the edge."""
    root = tmp_path_factory.mktemp("lab")
    (root / "photos/ada").mkdir(parents=True)
    fields = (wbc_nb.draw_field(seed=seed, labels=["eosinophil", "lymphocyte"] * 2) for seed in range(100))
    clear = (one for one in fields if one.cell_labels[12:-12, 12:-12].sum() == one.cell_labels.sum())
    for number in range(8):
        Image.fromarray(next(clear).image).save(root / f"photos/ada/{number}.jpg", quality=92)
    assert wbc_nb.count(root / "photos", root / "out").cells["label"].value_counts()["eosinophil"] == 16
    return root


@pytest.fixture
def lab(counted, tmp_path):
    return shutil.copytree(counted, tmp_path / "lab")


def labels(out):
    return wbc_nb.Review(out).count.cells["label"].value_counts().to_dict()


@contextlib.contextmanager
def served(wbc, out):
    """The address of a review server and the server, which is killed with its kernels at the end."""
    with subprocess.Popen([wbc.command, "review", out, "--no-browser"], stdout=subprocess.PIPE, text=True) as started:
        server = psutil.Process(started.pid)
        try:
            yield re.search(r"http\S+", started.stdout.readline())[0], server
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in (*server.children(recursive=True), server):
                    process.kill()


def test_count_correct_kill_come_back_train_recount(wbc, lab, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    out, tiles, status = lab / "out", page.locator(".tile"), page.get_by_role("status")

    def row(label):
        return page.locator(".summary tr", has=page.get_by_text(label, exact=True)).locator("td").first

    with served(wbc, out) as (address, server):
        assert {one.laddr.ip for one in server.net_connections() if one.status == "LISTEN"} == {"127.0.0.1"}
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address.split("?")[0]) as answer:
            assert "/login" in answer.url and not server.children()
        page.goto(address)
        expect(tiles).to_have_count(32)
        expect(page.locator(".large")).to_have_css("background-image", re.compile("data:image/jpeg"))
        expect(page.locator(".field path")).to_have_count(4)

        tiles.first.click()
        for key in ("Enter", "l", "Enter", "Enter", "m", "x"):  # each moves on to the next cell
            page.keyboard.press(key)
        expect(page.locator(".summary")).to_contain_text("31-cell count; 5 reviewed")
        expect(row("monocyte")).to_have_text("1")
        page.keyboard.press("z")
        page.keyboard.press("z")
        expect(page.locator(".summary")).to_contain_text("32-cell count; 4 reviewed")

        tiles.nth(16).click()
        page.keyboard.press("ArrowRight")
        tiles.nth(31).click(modifiers=["Shift"])
        tiles.nth(16).click(modifiers=["Control"])
        page.get_by_label("Another label").fill(OWN)
        page.keyboard.press("Enter")
        expect(row(OWN)).to_have_text("16")

        page.locator(".field image").click(position={"x": 15, "y": 15})
        page.keyboard.press("k")
        expect(page.locator(".summary")).to_contain_text("1 blast in blood")
        expect(page.locator(".field path")).to_have_count(5)
        expect(status).to_have_text("Saved.")
        assert not page.locator(".wbc-review img").count()
        page.screenshot(path=lab / "review.png")
    page.keyboard.press("m")
    expect(status).to_contain_text("Not saved")

    with served(wbc, out) as (address, server):
        assert pd.read_csv(out / "cells.csv")["review"].value_counts().to_dict() == {
            "relabelled": 16,
            "confirmed": 4,
            "added": 1,
        }
        page.goto(address)
        expect(page.locator(".tile.done")).to_have_count(21)
        tiles.first.click()
        page.keyboard.press("z")  # the added cell, from before the kill
        expect(tiles).to_have_count(32)
        kernels = server.children()
        page.goto("about:blank")
        assert kernels and not psutil.wait_procs(kernels, 60)[1]  # a closed page takes its kernel with it
        assert "reviewed 20 of the 32" in (out / "report.html").read_text(encoding="utf-8")
        server.terminate()
        assert server.wait(90) == 0

    before, after = map(float, re.findall(r"([\d.]+)%", wbc("train", out).stdout))
    assert before == 20 and after >= 90
    wbc("count", lab / "photos", "-o", out, "--model", out / "model.onnx")
    cells = pd.read_csv(out / "cells.csv")
    assert cells["model_label"].value_counts()[OWN] == 16 and list(cells["review"].dropna()) == ["confirmed"] * 20


def relabel_eosinophils(out):
    review = wbc_nb.Review(out)
    for row in review.count.cells.itertuples():
        review.relabel(f"{row.image}#{row.cell}", "basophil" if row.label == "eosinophil" else "lymphocyte")
    review.add("ada/0.jpg", 20, 20, "blast")


def test_corrections_survive_a_move_a_renaming_and_another_method(lab):
    relabel_eosinophils(lab / "out")
    moved = lab.rename(lab.with_name("moved"))
    assert {image.path.parent for image in read_labelled(moved / "out")} == {moved / "photos/ada"}
    (moved / "photos/ada").rename(moved / "photos/Ada L")
    (moved / "photos/Ada L/0.jpg").rename(moved / "photos/Ada L/z.jpg")
    result = wbc_nb.count(moved / "photos", moved / "out", method="benomar")
    assert labels(moved / "out") == {"basophil": 16, "lymphocyte": 16, "blast": 1} and result.unmatched.empty


def test_a_correction_whose_cell_is_gone_is_shown_and_comes_back(lab):
    relabel_eosinophils(lab / "out")
    photo = lab / "photos/ada/1.jpg"
    original = photo.read_bytes()
    Image.open(photo).point(lambda value: value * 0.9).save(photo)  # another picture, with cells in the same places
    result = wbc_nb.count(lab / "photos", lab / "out")
    assert len(result.unmatched) == 4 and set(result.cells.query("image == 'ada/1.jpg'")["review"]) == {""}
    assert "whose cell is gone" in (lab / "out/report.html").read_text(encoding="utf-8")
    assert len(Gallery(wbc_nb.Review(lab / "out")).answer({"do": "open"})["state"]["gone"]) == 4
    photo.write_bytes(original)
    wbc_nb.count(lab / "photos", lab / "out")
    assert labels(lab / "out")["basophil"] == 16 and not (lab / "out/unmatched.csv").exists()


def test_a_folder_teaches_without_its_photos(counted, lab):
    with pytest.raises(ValueError, match="use `wbc review` first"):
        wbc_nb.train(lab / "out")
    relabel_eosinophils(lab / "out")
    shutil.rmtree(lab / "photos")
    hidden = (counted / "photos").rename(counted / "hidden")
    try:
        training = wbc_nb.train(lab / "out")
    finally:
        hidden.rename(counted / "photos")
    assert training.counts == {"lymphocyte": 16, "basophil": 16, "blast": 1}
    assert training.validation.before < 0.5 and training.validation.after > 0.9


def test_a_label_typed_into_the_table_is_kept(lab):
    cells = pd.read_csv(lab / "out/cells.csv")
    cells.loc[3, "label"] = "Monocyte"
    cells.to_csv(lab / "out/cells.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    for _ in range(2):
        assert list(wbc_nb.count(lab / "photos", lab / "out").cells.loc[3, ["label", "review"]]) == [
            "monocyte",
            "relabelled",
        ]


def test_any_actions_from_two_windows_give_the_labels_that_a_plain_list_gives(lab):
    chance, windows = random.Random(0), [wbc_nb.Review(lab / "out") for _ in range(2)]
    history = [{f"{row.image}#{row.cell}": row.label for row in windows[0].count.cells.itertuples()}]
    for _ in range(60):
        window, names = chance.choice(windows), chance.sample(sorted(history[0]), chance.randint(1, 5))
        action = chance.choice(["blast", "monocyte", "artefact", "undo" if history[1:] else "blast"])
        if action == "undo":
            window.undo()
            history.pop()
        else:
            window.reject(names) if action == "artefact" else window.relabel(names, action)
            history.append(history[-1] | dict.fromkeys(names, action))
        assert list(window.count.cells["label"]) == list(history[-1].values())
        if chance.random() < 0.1:
            assert list(wbc_nb.refresh(lab / "out").cells["label"]) == list(history[-1].values())
