"""Finds a model's weights in a folder, or downloads them into it."""

import hashlib
import os
import re
import tempfile
import zipfile
import zlib
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from ndgrad._base.errors import InvalidValue, MissingFile
from ndgrad._formats import saving
from ndgrad.base import data_dir
from ndgrad.gluon._download import fetch, repository_url

Root = str | os.PathLike[str] | None

# Each published file's SHA-1, or its first eight digits, which are part of its name. Libraries add their own models.
HASHES = {
    "alexnet": "44335d1f",
    "densenet121": "f27dbf2d",
    "densenet161": "b6c8a957",
    "densenet169": "2603f878",
    "densenet201": "1cdbc116",
    "inceptionv3": "ed47ec45",
    "mobilenet0.25": "9f83e440",
    "mobilenet0.5": "8e9d539c",
    "mobilenet0.75": "529b2c7f",
    "mobilenet1.0": "6b8c5106",
    "mobilenetv2_0.25": "ae8f9392",
    "mobilenetv2_0.5": "aabd26cd",
    "mobilenetv2_0.75": "e2be7b72",
    "mobilenetv2_1.0": "36da4ff1",
    "resnet101_v1": "d988c13d",
    "resnet101_v2": "18e93e4f",
    "resnet152_v1": "671c637a",
    "resnet152_v2": "f2695542",
    "resnet18_v1": "a0666292",
    "resnet18_v2": "a81db45f",
    "resnet34_v1": "48216ba9",
    "resnet34_v2": "9d6b80bb",
    "resnet50_v1": "0aee57f9",
    "resnet50_v2": "ecdde353",
    "squeezenet1.0": "264ba497",
    "squeezenet1.1": "33ba0f93",
    "vgg11": "dd221b16",
    "vgg11_bn": "ee79a809",
    "vgg13": "6bc5de58",
    "vgg13_bn": "7d97a06c",
    "vgg16": "e660d456",
    "vgg16_bn": "7f01cf05",
    "vgg19": "ad2f660d",
    "vgg19_bn": "f360b758",
}


def _folder(root: Root) -> Path:
    return Path(Path(data_dir(), "models") if root is None else root).expanduser()


def short_hash(name: str) -> str:
    """The eight hexadecimal digits in the name of the file that MXNet published for the model `name`."""
    if name not in HASHES:
        raise InvalidValue(f"MXNet published no weights for {name!r}")
    return HASHES[name][:8]


def get_model_file(name: str, root: Root = None) -> str:
    """The path of the weights of the model `name` in `root`, by default `$MXNET_HOME/models` or `~/.mxnet/models`.

    That is the file that MXNet published, or else `<name>.params`, or else the newest `<name>-<8 hex digits>.params`.
    If there is none, the published one is downloaded from `$MXNET_GLUON_REPO` or MXNet's repository.
    """
    folder = _folder(root)
    plain = folder / f"{name}.params"
    published = folder / f"{name}-{short_hash(name)}.params" if name in HASHES else None
    pattern = re.compile(re.escape(name) + r"-[0-9a-f]{8}\.params")
    others = [each for each in folder.glob("*.params") if pattern.fullmatch(each.name) and each.is_file()]
    for path in published, plain, *sorted(others, key=os.path.getmtime, reverse=True):
        if path and path.is_file():
            return str(path)
    if published is None:
        raise MissingFile(f"there are no weights for {name!r}, and MXNet published none; save yours as {plain}")
    url = f"{repository_url()}gluon/models/{published.stem}.zip"
    try:
        _fetch(url, published, HASHES[name])
    except (OSError, RuntimeError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("; fetch it")[0]  # `fetch`'s own advice would save the archive as the weights
        raise MissingFile(
            f"the weights of {name!r} could not be downloaded: {cause}. Take {published.name} from {url}, or from "
            f"an MXNet installation's models folder, and put it in {folder}"
        ) from error
    return str(published)


def _fetch(url: str, target: Path, digits: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=target.parent) as packed:  # nameless, so a kill leaves nothing

        def emptied() -> AbstractContextManager[BinaryIO]:
            packed.truncate(packed.seek(0))
            return nullcontext(packed)

        fetch(url, str(target), emptied, retries=2)
        with zipfile.ZipFile(packed) as archive:
            weights = archive.read(target.name)
    if not hashlib.sha1(weights, usedforsecurity=False).hexdigest().startswith(digits):
        raise ValueError(f"its SHA-1 does not start with {digits}")
    with saving.replacing(target) as file:
        file.write(weights)


def purge(root: Root = None) -> None:
    """Delete every `.params` file in `root`."""
    for path in _folder(root).glob("*.params"):
        if not path.is_dir():
            path.unlink()
