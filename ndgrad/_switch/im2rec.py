"""`python -m ndgrad im2rec`: lists a folder's images in `.lst` files, and packs those into RecordIO files."""

import argparse
import glob
import os
import random
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import MXNetError
from ndgrad._formats import files, images, recordio, saving, tables
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.vision.image import LINEAR

Options = argparse.Namespace
_SEED = 100  # which gives the order and the splits of MXNet's tool
_MOST_SHOWN = 20  # of the images that cannot be packed


def _within(kind: type, least: float, most: float = float("inf")) -> Any:
    def number(text: str) -> Any:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", help="the start of the names of the .lst, .rec and .idx files")
    parser.add_argument("root", help="the folder of images")
    add = parser.add_argument_group("listing").add_argument
    add("--list", action="store_true", help="write PREFIX.lst; without this, pack every PREFIX*.lst")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], help="the extensions of images")
    add("--chunks", type=_within(int, 1), default=1, help="cut the list into this many")
    add("--train-ratio", type=_within(float, 0, 1), default=1.0, help="below 1, the share for PREFIX_train.lst")
    add("--test-ratio", type=_within(float, 0, 1), default=0.0, help="the share for _test.lst; _val.lst has the rest")
    add("--recursive", action="store_true", help="look into folders, and give each its own label")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the order of the names")
    add = parser.add_argument_group("packing").add_argument
    add("--pass-through", action="store_true", help="store each file's own bytes")
    add("--resize", type=_within(int, 0), default=0, help="the length of the shorter side")
    add("--center-crop", action="store_true", help="keep the square in the middle")
    add("--quality", type=_within(int, 0, 100), default=95, help="of a JPEG; or a PNG's compression, up to 9")
    add("--num-thread", type=_within(int, 0), default=1, help="encode on this many threads; the order stays")
    add("--color", type=int, choices=[-1, 0, 1], default=1, help="1 for colour, 0 for grey, -1 for the file's own")
    add("--encoding", choices=[".jpg", ".png"], default=".jpg")
    add("--pack-label", action="store_true", help="store all the labels of a line, and not only the first")


# Listing.


def _raise(error: OSError) -> None:
    raise error


def _is_loop(root: str, path: str) -> bool:
    """Whether the folder `path` is one that the walk from `root` came through, as a link may be."""
    return any(os.path.samefile(path, root / each) for each in Path(path).relative_to(root).parents)


def _labelled_images(options: Options) -> Iterator[tuple[int, str]]:
    """The folders that hold images are numbered in the order of their names."""
    label, extensions = 0, {"." + each.lower().removeprefix(".") for each in options.exts}
    for folder, inner, names in os.walk(options.root, onerror=_raise, followlinks=True):
        inner[:] = sorted(inner) if options.recursive else []
        inner[:] = [name for name in inner if not _is_loop(options.root, os.path.join(folder, name))]
        paths = [os.path.join(folder, name) for name in sorted(names)]
        if found := [each for each in paths if os.path.splitext(each)[1].lower() in extensions]:
            if options.recursive:
                print(os.path.relpath(folder, options.root), label)
            yield from [(label, os.path.relpath(each, options.root)) for each in found]
            label += 1


def _splits(lines: list[str], options: Options) -> dict[str, list[str]]:
    """By the end of each list's name."""
    size, splits = -(-len(lines) // options.chunks), {}
    for at in range(options.chunks):
        chunk, number = lines[at * size : (at + 1) * size], f"_{at}" * (options.chunks > 1)
        if options.train_ratio == 1:
            splits[number] = chunk
            continue
        tested, trained = int(size * options.test_ratio), int(size * options.train_ratio)
        if options.test_ratio:
            splits[f"{number}_test"] = chunk[:tested]
        splits[f"{number}_train"] = chunk[tested : tested + trained]
        if options.train_ratio + options.test_ratio < 1 or chunk[tested + trained :]:
            splits[f"{number}_val"] = chunk[tested + trained :]
    return splits


def _write_lists(options: Options) -> None:
    lines = []
    for index, (label, name) in enumerate(_labelled_images(options)):
        if any(mark in name for mark in "\t\r\n"):
            raise ValueError(f"a list cannot hold the name {name!r}, which has a tab or a line break")
        lines.append(f"{index}\t{label:f}\t{name}\n")
    if not lines:
        advice = "; --recursive looks into its folders" * (not options.recursive)
        raise ValueError(f"no {', '.join(options.exts)} file is in {options.root}{advice}")
    if options.test_ratio and options.train_ratio == 1:
        print("all images are in one list, since --test-ratio needs a --train-ratio below 1", file=sys.stderr)
    if options.shuffle:
        random.Random(_SEED).shuffle(lines)
    for ending, part in _splits(lines, options).items():
        with saving.replacing(f"{options.prefix}{ending}.lst") as file:
            file.writelines(map(os.fsencode, part))


# Packing.


def _resized(pixels: numpy.ndarray, shorter: int) -> numpy.ndarray:
    height, width = pixels.shape[:2]
    size = [each * shorter // min(height, width) for each in (width, height)]
    image = nd.array(pixels, dtype="uint8" if pixels.dtype == numpy.uint8 else "float32")
    return OPERATORS["_image_resize"](image, size, interp=LINEAR).asnumpy().round().astype(pixels.dtype)


def _encoded(data: bytes, options: Options) -> bytes:
    pixels = images.decode_unchanged(data) if options.color < 0 else images.decode(data, bool(options.color))
    if pixels.dtype == numpy.uint16 and options.encoding == ".jpg":  # which would clip all but the darkest to white
        pixels = (pixels >> 8).astype(numpy.uint8)
    if options.center_crop:
        side = min(pixels.shape[:2])
        top, left = ((each - side) // 2 for each in pixels.shape[:2])
        pixels = pixels[top : top + side, left : left + side]
    if options.resize:
        pixels = _resized(pixels, options.resize)
    return images.encode(pixels, options.encoding, options.quality)


def _record(key: int, labels: numpy.ndarray, name: str, options: Options) -> bytes:
    with files.reading(os.path.join(options.root, name)) as file:
        if key < 0:
            raise ValueError(f"its index is {key}, and a record's id cannot be negative")
        data = file.read() if options.pass_through else _encoded(file.read(), options)
        return recordio.pack((0, labels if options.pack_label and len(labels) > 1 else labels[0], key, 0), data)


def _started(listed: dict[int, Any], options: Options) -> Iterator[tuple[int, "Future[bytes]"]]:
    """In the list's order, with only a few images in memory."""
    threads = max(options.num_thread, 1)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[tuple[int, Future[bytes]]] = deque()
        for key, (labels, name) in listed.items():
            pending.append((key, pool.submit(_record, key, labels, name, options)))
            if len(pending) > 4 * threads:
                yield pending.popleft()
        yield from pending


def _records(path: str, options: Options) -> Iterator[tuple[int, bytes]]:
    """It goes on after a bad image, so that one run finds them all, and then raises."""
    faults = []
    for key, record in _started(tables.read_list(path), options):
        try:
            yield key, record.result()
        except MXNetError as error:
            faults.append(f"\n  {error}")
    if faults:
        raise ValueError(f"not written, as {len(faults)} image(s) cannot be packed:{''.join(faults[:_MOST_SHOWN])}")


def _pack_lists(options: Options) -> None:
    """A prefix may also be one list's whole name, or a folder of lists."""
    start = glob.escape(options.prefix)
    found = sorted(glob.glob(f"{start}*.lst") or glob.glob(f"{start}/*.lst"))
    paths = [options.prefix] if options.prefix.endswith(".lst") else found
    if not paths:
        raise ValueError(f"there is no {options.prefix}*.lst; write one with --list")
    if not options.pass_through:
        images.pillow()
    for path in paths:
        recordio.write(target := path.removesuffix(".lst") + ".rec", _records(path, options))
        print(f"wrote {target} and {recordio.index_name(target)}")


def im2rec(options: Options) -> None:
    try:
        (_write_lists if options.list else _pack_lists)(options)
    except (MXNetError, OSError, ValueError) as error:
        raise SystemExit(f"ndgrad im2rec: {error}") from None
