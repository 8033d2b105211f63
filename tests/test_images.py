"""Images as people really have them give the cells of a clean copy."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from skimage.color import rgb2xyz

import wbc_nb
from wbc_nb.files.images import UnreadableImage, read_image
from wbc_nb.geometry import match_boxes

BOX = ["x0", "y0", "x1", "y1"]
P3_FROM_XYZ = np.array([[2.4935, -0.9314, -0.4027], [-0.8295, 1.7627, 0.0236], [0.0358, -0.0762, 0.9569]])
P3_PRIMARIES = {
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.2920, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}


@pytest.fixture(scope="module")
def clean():
    return wbc_nb.analyse(wbc_nb.draw_field(seed=3, labels=["segmented_neutrophil", "lymphocyte", "eosinophil"]).image)


def save_p3(image, path):
    """Display P3 is sRGB with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in P3_PRIMARIES.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag, 128) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    linear = (rgb2xyz(image) @ P3_FROM_XYZ.T).clip(0.004, 1)
    Image.fromarray(np.rint(255 * (1.055 * linear ** (1 / 2.4) - 0.055)).astype("u1")).save(
        path, icc_profile=bytes(profile), quality=95
    )


def pillow(mode="RGB", **options):
    return lambda image, path: (
        Image.fromarray(image).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, **options)
    )


def turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image)).save(path, exif=exif.tobytes(), quality=95)


def twelve_bits(image):
    return np.rint(image / 255 * 4095).astype("u2")


SAVERS = {  # the file's name: how it is written, and the mean error in grey levels that its format allows
    "Müller, slide 1.JPG": (pillow(quality=95), 2),
    "a.bmp": (pillow(), 0),
    "a.webp": (pillow(quality=95), 2),
    "a.heic": (pillow(quality=90), 2),
    "jpeg.HEIC": (pillow(format="JPEG", quality=95), 2),
    "rgba.png": (pillow("RGBA"), 0),
    "rgba.tif": (pillow("RGBA"), 0),
    "palette.png": (pillow("P"), 2),
    "palette.tif": (pillow("P"), 2),
    "cmyk.jpg": (pillow("CMYK", quality=95), 2),
    "cmyk.tif": (pillow("CMYK"), 0),
    "lzw.TIFF": (pillow(compression="tiff_lzw"), 0),
    "jpeg.tif": (lambda image, path: tifffile.imwrite(path, image, compression="jpeg", tile=(256, 256)), 2),
    "planar.tif": (
        lambda image, path: tifffile.imwrite(path, np.moveaxis(image, 2, 0), photometric="rgb", planarconfig=2),
        0,
    ),
    "sixteen.tif": (lambda image, path: tifffile.imwrite(path, image * np.uint16(257), byteorder=">"), 0),
    "twelve.tif": (lambda image, path: tifffile.imwrite(path, twelve_bits(image), compression="lzw"), 0),
    "turned.jpg": (turned, 2),
    "turned.heic": (turned, 2),
    "turned.webp": (turned, 2),
    "p3.png": (save_p3, 0.5),
    "p3.jpg": (save_p3, 2),
    "p3.heic": (save_p3, 2),
}


def assert_same_cells(found, expected, shift=(0, 0)):
    pairs = match_boxes(expected[BOX].to_numpy() + np.tile(shift, 2), found[BOX].to_numpy(), 0.8)
    assert len(pairs) == len(found) == len(expected)
    assert list(found["label"].iloc[list(pairs.values())]) == list(expected["label"].iloc[list(pairs)])


@pytest.mark.parametrize("name", SAVERS)
def test_a_format_gives_the_clean_cells_and_a_cut_file_none(name, clean, tmp_path):
    (save, error), path = SAVERS[name], tmp_path / name
    save(clean.image, path)
    field = wbc_nb.analyse(path)
    assert np.abs(field.image.astype(int) - clean.image).mean() <= error
    assert_same_cells(field.cells, clean.cells)

    content = path.read_bytes()
    for share in (0.9, 0.5, 0.001):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(UnreadableImage):
            read_image(path)


@pytest.mark.parametrize("method", [None, "benomar"])
def test_an_eyepiece_surround_changes_nothing_but_the_edge(method):
    drawn = wbc_nb.draw_field(seed=5, labels=["segmented_neutrophil", "lymphocyte", "eosinophil"] * 2, shape=(900, 900))
    clean = wbc_nb.analyse(drawn.image, method).cells
    rows, columns = np.indices((900, 900))
    radius = np.sort(np.hypot(clean["x"] - 450, clean["y"] - 450))[-1] + 35  # the rim cuts the outermost cell
    lit = ((radius - np.hypot(rows - 450, columns - 450)) / 4).clip(0.03, 1)
    photo = np.pad((drawn.image * lit[..., None]).astype("u1"), ((100, 100), (400, 400), (0, 0)), constant_values=6)
    found = wbc_nb.analyse(photo, method).cells
    reach = np.array([np.hypot(rows - 450, columns - 450)[drawn.cell_labels == n].max() for n in range(1, 7)])
    whole = reach[drawn.cell_labels[clean["y"].astype(int), clean["x"].astype(int)] - 1] < radius
    assert sum(whole) == 5
    assert_same_cells(found[~found["at_edge"]], clean[whole], shift=(400, 100))


def test_a_scale_in_the_file_is_used_only_if_it_is_plausible(clean, tmp_path):
    def scale(stated, **options):
        tifffile.imwrite(tmp_path / "a.tif", clean.image, resolution=(25_400 / stated,) * 2, resolutionunit="inch")
        (counted,) = wbc_nb.count(tmp_path, **options).images["um_per_px"]
        assert counted == round(wbc_nb.analyse(tmp_path / "a.tif", **options).um_per_px, 4)
        return counted

    assert scale(0.16) == 0.16 and scale(0.16, um_per_px=0.14) == 0.14
    assert scale(25_400 / 72) == scale(1.4) == round(clean.um_per_px, 4)  # 72 dpi, and the pitch of a phone's sensor


def huge_png(path, side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b""))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_huge_image_is_refused_from_its_header(tmp_path):
    huge_png(tmp_path / "a.png", 16_000)
    huge_png(tmp_path / "b.png", 60_000)
    tifffile.imwrite(tmp_path / "c.tif", shape=(16_000, 16_000, 3), dtype="u1")  # a sparse file
    script = """
import resource, sys, psutil, tifffile
from wbc_nb.files.images import UnreadableImage, read_image
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        read_image(path)
    except UnreadableImage as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.stdout.count("over the limit of 250 megapixels") == 3 and not done.stderr
