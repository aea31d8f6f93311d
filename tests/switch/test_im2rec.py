"""`python -m ndgrad im2rec`. tests/compat/test_im2rec.py compares its files with those of MXNet's tool."""

import argparse
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ndgrad import gluon, recordio
from ndgrad._switch.im2rec import add_arguments, im2rec
from tests.core.support import run_python

pytestmark = pytest.mark.cpu_only
NAMES = "cat/1.png", "cat/é 2.PNG", "dog/1.jpg", "dog/old/1.png"


def write_photos(folder):
    for at, name in enumerate(NAMES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((10, 15 + at, 3), (200, 40 * at, 0), "uint8")).save(folder / name)
    (folder / "cat/notes.txt").touch()


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos")


def run(arguments):
    add_arguments(parser := argparse.ArgumentParser())
    im2rec(parser.parse_args(arguments.split()))


def records(prefix):
    reader = recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    return [reader.read_idx(key) for key in reader.keys]


def test_the_command_lists_and_packs(tmp_path):
    for arguments in ["--list", "--recursive", "--no-shuffle"], ["--resize=4", "--encoding=.png", "--num-thread=3"]:
        done = run_python("-m", "ndgrad", "im2rec", tmp_path / "photos", tmp_path / "photos", *arguments)
        assert done.returncode == 0, done.stderr
    lines = [f"{at}\t{label}.000000\t{name}" for at, (label, name) in enumerate(zip("0012", NAMES, strict=True))]
    assert Path("photos.lst").read_text().splitlines() == lines
    packed = list(gluon.data.vision.ImageRecordDataset("photos.rec"))
    assert [(image.shape[1], label) for image, label in packed] == [(6, 0), (6, 0), (6, 1), (7, 2)]
    assert (packed[1][0].asnumpy() == (200, 40, 0)).all()


@pytest.mark.parametrize(
    "flags, sizes",
    [
        ("--train-ratio 0.5 --test-ratio 0.25", dict(a_test=1, a_train=2, a_val=1)),
        ("--chunks 3", dict(a_0=2, a_1=2, a_2=0)),
        ("--train-ratio 0.6 --test-ratio 0.4", dict(a_test=1, a_train=2, a_val=1)),  # MXNet's tool drops the last
    ],
)
def test_each_image_is_in_one_list(flags, sizes):
    run(f"a photos --list --recursive {flags}")
    run("a photos")
    assert {name: len(records(name)) for name in sizes} == sizes
    assert sorted(recordio.unpack(each)[0].id for name in sizes for each in records(name)) == [0, 1, 2, 3]


def test_labels_bytes_and_pixels():
    Path("a.lst").write_text("7\t1\t2.5\tcat/1.png\r\n", "utf-8-sig")
    run("a photos --pass-through --pack-label")
    header, data = recordio.unpack(records("a")[0])
    assert (header.label.tolist(), header.id, data) == ([1, 2.5], 7, Path("photos/cat/1.png").read_bytes())
    run("a.lst photos --center-crop --color 0")
    header, pixels = recordio.unpack_img(records("a")[0])
    assert (header.label, pixels.shape) == (1, (10, 10))


def test_bad_images_are_all_named_and_the_earlier_files_stay():
    run("a photos --list --recursive")
    run("a photos")
    before = records("a")
    Path("photos/cat/1.png").unlink()
    Path("photos/dog/1.jpg").write_text("<html>")
    with pytest.raises(SystemExit, match=r"(?s)2 image\(s\) cannot be packed(?=.*cat/1.png)(?=.*dog/1.jpg)"):
        run("a photos")
    assert records("a") == before


@pytest.mark.parametrize(
    "arguments, cause",
    [("a photos --list", "--recursive looks"), ("a absent --list", "No such file"), ("a photos", "no a\\*.lst")],
)
def test_nothing_to_do(arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        run(arguments)


def test_a_link_back_to_a_folder_lists_no_image_twice():
    Path("photos/dog/old/again").symlink_to("../..")
    run("pets photos --list --recursive")
    assert len(Path("pets.lst").read_bytes().splitlines()) == len(NAMES)


def test_16_bits_are_scaled_for_a_jpeg():
    Image.fromarray(np.full((8, 8), 100 * 257, "uint16")).save("photos/deep.png")
    run("deep photos --list")
    run("deep photos --color -1")
    assert (recordio.unpack_img(records("deep")[0])[1] == 100).all()
