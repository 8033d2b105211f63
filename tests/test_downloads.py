"""`real_samples` against a server on this machine. The real address is never called."""

import csv
import shutil
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import pytest

from wbc_nb.study.downloads import BASE_URL, SAMPLES, DownloadError, real_samples


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path):
    """Serves an empty `folder` at `url`, and lists the paths `asked` for."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        thread = Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        yield SimpleNamespace(folder=folder, asked=asked, url=f"http://127.0.0.1:{http.server_port}")
        http.shutdown()
        thread.join()


@pytest.fixture
def listed(real_data):
    with open(real_data / "samples.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def mirror(server, listed, real_data):
    """The server, holding byte-identical copies of the samples."""
    for row in listed:
        shutil.copyfile(real_data / row["copy"], server.folder / row["url"].rpartition("/")[2])
    return server


def test_addresses_labels_and_hashes_are_the_listed_ones(listed):
    ours = [(sample.label, BASE_URL + sample.name, sample.sha256) for sample in SAMPLES]
    assert ours == [(row["label"], row["url"], row["sha256"]) for row in listed]


@pytest.mark.parametrize("slash", ["", "/"])
def test_each_sample_is_downloaded_once(mirror, cache, listed, real_data, slash):
    paths = real_samples(cache, mirror.url + slash)
    assert [path.read_bytes() for path in paths] == [(real_data / row["copy"]).read_bytes() for row in listed]
    assert real_samples(str(cache), mirror.url + slash) == paths == [cache / sample.name for sample in SAMPLES]
    assert mirror.asked == [f"/{sample.name}" for sample in SAMPLES]


def test_the_default_folder_is_in_the_users_cache(mirror, cache, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda project: cache / project)
    assert {path.parent for path in real_samples(base_url=mirror.url)} == {cache / "wbc_nb" / "bccd"}


def test_a_damaged_copy_is_fetched_again(mirror, cache):
    path = real_samples(cache, mirror.url)[3]
    sound = path.read_bytes()
    path.write_bytes(sound[:100])
    mirror.asked.clear()
    assert real_samples(cache, mirror.url)[3].read_bytes() == sound
    assert mirror.asked == [f"/{path.name}"]


def test_a_failure_keeps_the_sound_files(mirror, cache):
    (mirror.folder / SAMPLES[2].name).unlink()
    with pytest.raises(DownloadError, match=f"{SAMPLES[2].name}.*404"):
        real_samples(cache, mirror.url)
    assert {path.name for path in cache.iterdir()} == {sample.name for sample in SAMPLES[:2]}


def test_a_wrong_hash_is_refused_and_leaves_no_file(server, cache):
    (server.folder / SAMPLES[0].name).write_bytes(b"some other file")
    with pytest.raises(DownloadError, match=f"{SAMPLES[0].name}.*SHA256"):
        real_samples(cache, server.url)
    assert list(cache.iterdir()) == []


def test_an_unreachable_server_is_named_and_leaves_no_damaged_file(cache):
    cache.mkdir()
    (cache / SAMPLES[0].name).write_bytes(b"damaged")
    with socket.socket() as reserved:  # bound but not listening, so it refuses connections
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(DownloadError, match=f"Could not get a sound copy of {url}"):
            real_samples(cache, url)
    assert list(cache.iterdir()) == []
