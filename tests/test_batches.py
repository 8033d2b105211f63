"""Long runs: killed and restarted, with dying workers, on a cluster, and two at once."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import psutil
import pytest
from PIL import Image

import wbc_nb
from wbc_nb.counting import examine
from wbc_nb.counting.workers import keeping_workers, spread
from wbc_nb.files.results import read_run

PHOTOS = 48
TABLES = ("cells.csv", "images.csv", "differential.csv", "summary.csv")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    fields = [wbc_nb.draw_field(seed=seed, labels=["monocyte", "lymphocyte"]).image for seed in range(4)]
    for n in range(PHOTOS):
        (folder / str(n // 4)).mkdir(exist_ok=True)
        Image.fromarray(fields[n % 4]).save(folder / f"{n // 4}/{n % 4}.jpg", quality=98 - n // 4)
    return folder


def tables(out):
    return {name: (out / name).read_bytes() for name in TABLES}


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert len(wbc_nb.count(photos, out, jobs=1, masks=True).cells) == 2 * PHOTOS
    return out


@pytest.fixture
def analysed(monkeypatch):
    """The files that this process reads for analysis."""
    paths, read = [], examine.read_image
    monkeypatch.setattr(examine, "read_image", lambda path: paths.append(path) or read(path))
    return paths


def done_so_far(out):
    return len(list(out.glob(".journal/*.json")))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def midway(wbc, photos, out, *options):
    """A count that has finished a few images."""
    command = [wbc.command, "count", photos, "-o", out, "--masks", *options]
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: done_so_far(out) >= 4)
    return process


def workers_of(process):
    return [child for child in process.children() if "popen_loky" in " ".join(child.cmdline())]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_run_does_only_what_is_left(wbc, photos, unbroken, tmp_path, analysed):
    process = midway(wbc, photos, tmp_path, "--jobs", 2)
    workers = workers_of(process)
    process.kill()
    process.wait()
    left = PHOTOS - done_so_far(tmp_path)
    wbc_nb.count(photos, tmp_path, jobs=1, masks=True)
    assert 0 < left <= len(analysed) <= left + 1  # one entry may have been half written
    assert tables(tmp_path) == tables(unbroken) and read_run(tmp_path)["files"] == read_run(unbroken)["files"]
    assert len(workers) == 2
    wait_for(lambda: all(map(is_gone, workers)))


@pytest.mark.parametrize("moves", [0, 1, 5])
def test_a_run_killed_while_its_files_move_in_can_be_repeated(photos, unbroken, tmp_path, monkeypatch, moves):
    wbc_nb.count(photos / "0", tmp_path, jobs=1, masks=True)
    before, replace, allowed = tables(tmp_path), os.replace, iter(range(moves))

    def until_killed(*paths):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", until_killed)
        wbc_nb.count(photos / "1", tmp_path, jobs=1)
    wbc_nb.count(photos / "0", tmp_path, jobs=1, masks=True)
    assert tables(tmp_path) == before


def test_changes_are_noticed(photos, tmp_path, analysed):
    own, out = shutil.copytree(photos / "0", tmp_path / "photos"), tmp_path / "out"

    def analyses(**options):
        analysed.clear()
        result = wbc_nb.count(own, out, jobs=1, **options)
        assert set(read_run(out)["files"]) <= {path.relative_to(out).as_posix() for path in out.rglob("*")}
        return len(analysed), result

    assert [analyses()[0], analyses()[0], analyses(specimen="marrow")[0]] == [4, 0, 0]
    for options in ({"params": {"core": 0.7}}, {"method": "cao"}, {"um_per_px": 0.16}, {"features": True}, {}):
        assert analyses(**options)[0] == 4

    then = (own / "0.jpg").stat()  # another picture, under the same name, size and date
    Image.fromarray(wbc_nb.draw_field(seed=9, labels=["basophil"]).image).save(own / "0.jpg", quality=80)
    os.truncate(own / "0.jpg", then.st_size)
    os.utime(own / "0.jpg", ns=(then.st_atime_ns, then.st_mtime_ns))
    (own / "3.jpg").unlink()
    count, result = analyses()
    assert (count, list(result.images["cells"])) == (1, [1, 2, 2])

    next((out / "pictures").glob("*.json")).write_text("damaged")
    (out / "report.html").unlink()
    assert analyses()[0] == 1 and done_so_far(out) == 3 and not list(out.glob(".journal/*.files"))


def test_a_repeated_run_gives_the_same_features_and_applies_new_corrections(photos, tmp_path):
    first = wbc_nb.count(photos / "0", tmp_path, features=True)
    assert wbc_nb.count(photos / "0", tmp_path, features=True).features.equals(first.features)
    wbc_nb.Review(tmp_path).relabel("0.jpg#1", "blast")
    assert wbc_nb.count(photos / "0", tmp_path, features=True).cells["label"][0] == "blast"
    assert "blast" in (tmp_path / "cells.csv").read_text()


def test_a_worker_that_dies_costs_a_retry(wbc, photos, unbroken, tmp_path):
    process = midway(wbc, photos, tmp_path, "--jobs", 2)
    workers_of(process)[0].kill()
    assert process.wait(120) == 0 and tables(tmp_path) == tables(unbroken)


@pytest.mark.parametrize("share", [0, 0.25, 0.5, 0.99])
def test_a_worker_that_dies_while_it_answers_is_not_awaited(share):
    def cut_short(item):
        def send(pipe, data):
            os.write(pipe.fileno(), data[: int(share * len(data))])
            os._exit(1)

        if item == 1:
            Connection._send = send
        return item

    assert list(spread(cut_short, range(6), jobs=2, lost=lambda item: None)) == [0, None, 2, 3, 4, 5]


def test_large_items_and_results_keep_their_order():
    items = [bytes([n]) * 3_000_000 for n in range(12)]
    assert list(spread(bytes, items, jobs=2)) == items and not workers_of(psutil.Process())


def test_an_item_that_kills_every_worker_is_named():
    with pytest.raises(OSError, match="keep dying.* 7"):
        list(spread(os._exit, [7, 8], jobs=2))


def test_two_runs_into_one_folder_leave_it_whole(wbc, photos, unbroken, tmp_path):
    first = midway(wbc, photos, tmp_path, "--jobs", 1)
    second = subprocess.run([wbc.command, "count", photos, "-o", tmp_path, "--masks"], capture_output=True, text=True)
    assert second.returncode == 0 or "another process is writing" in second.stderr
    assert first.wait(120) == 0 and tables(tmp_path) == tables(unbroken)


def test_a_cluster_that_loses_a_worker_gives_the_same_files(photos, unbroken, tmp_path):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    out = tmp_path / "out"
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, ThreadPoolExecutor() as thread:
        counting = thread.submit(wbc_nb.count, photos, out, masks=True, scheduler=cluster.scheduler_address)
        wait_for(lambda: done_so_far(out) >= 2 or counting.done())
        psutil.Process(cluster.workers[0].pid).kill()
        assert done_so_far(out) < PHOTOS
        counting.result()
    for name in read_run(unbroken)["files"]:
        assert (out / name).read_bytes() == (unbroken / name).read_bytes()


def test_a_waiting_worker_that_died_is_replaced_and_none_outlives_its_job():
    with keeping_workers():
        assert list(spread(abs, [-1, -2], jobs=2)) == [1, 2]
        workers_of(psutil.Process())[0].kill()
        assert list(spread(str, range(6), jobs=2)) == list("012345")
        assert next(unfinished := spread(abs, range(500), jobs=2)) == 0
    unfinished.close()
    assert not workers_of(psutil.Process())


def test_workers_that_start_early_change_no_file(wbc, photos, unbroken, tmp_path):
    crowded = shutil.copytree(photos, tmp_path / "photos")
    for n in range(100):
        (crowded / f"0/{n}.txt").touch()
    assert midway(wbc, crowded, tmp_path / "out", "--jobs", 2).wait(120) == 0
    for name in read_run(unbroken)["files"]:
        assert (tmp_path / "out" / name).read_bytes() == (unbroken / name).read_bytes()
