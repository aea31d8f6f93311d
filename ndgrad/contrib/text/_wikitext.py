"""The datasets of `gluon.contrib.data.text`. They stand here, beside their Vocabulary."""

import os
import shutil
import zipfile
import zlib
from collections import Counter
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.checks import whole
from ndgrad._base.errors import InvalidValue
from ndgrad._formats import files, saving, text
from ndgrad.contrib.text.vocab import Vocabulary
from ndgrad.gluon.data import Dataset
from ndgrad.gluon.data.vision._standard import default_root, downloaded, existing

END_OF_LINE = "<eos>"
_FILES = dict(train="wiki.train.tokens", validation="wiki.valid.tokens", test="wiki.test.tokens")
_SMALL, _LARGE = default_root("wikitext-2"), default_root("wikitext-103")


def _file_of(root: str, dataset: str, name: str) -> str:
    """It is taken from the archive, if need be, and that is downloaded."""
    if found := existing(root, [name, os.path.join(dataset, name)]):
        return found
    archive, target = f"{dataset}-v1.zip", os.path.join(root, name)
    path = existing(root, [archive]) or downloaded(root, dataset, archive)
    try:
        with zipfile.ZipFile(path) as packed:
            member = next((each for each in packed.namelist() if os.path.basename(each) == name), name)
            with packed.open(member) as source, saving.replacing(target) as file:
                shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise InvalidValue(f"{path}: {name} cannot be taken from it: {error}") from None
    return target


def _numbered(path: str) -> tuple[list[str], numpy.ndarray]:
    """The distinct tokens, of which the first ends a line, and the text as places among them."""
    places, parts = {END_OF_LINE: 0}, [numpy.zeros(0, numpy.int32)]
    for first, lines in text.chunks(path):
        found = []
        for number, line in enumerate(lines, first):
            if not text.is_decoded(line):
                raise text.at_line(path, number, "this is not UTF-8")
            if tokens := line.split():
                found += [*[places.setdefault(token, len(places)) for token in tokens], 0]
        parts.append(numpy.array(found, numpy.int32))
    return list(places), numpy.concatenate(parts)


class _WikiText(Dataset):
    def __init__(self, dataset: str, root: files.Path, segment: str, vocab: Vocabulary | None, seq_len: int) -> None:
        if segment not in _FILES:
            raise InvalidValue(f"segment must be 'train', 'validation' or 'test', got {segment!r}")
        seq_len = whole("seq_len", seq_len, 1)
        path = _file_of(os.path.expanduser(files.name_of(root)), dataset, _FILES[segment])
        tokens, places = _numbered(path)
        if len(places) <= seq_len:
            raise InvalidValue(f"{path}: {len(places)} tokens are too few for one sample of {seq_len}, and its label")
        self._counter = Counter(dict(zip(tokens[1:], numpy.bincount(places)[1:].tolist(), strict=True)))
        self._vocab = vocab or Vocabulary(self._counter, reserved_tokens=[END_OF_LINE])
        indices = numpy.array(self._vocab.to_indices(tokens), numpy.int32)[places]
        used = (len(indices) - 1) // seq_len * seq_len
        self._data, self._label = (
            nd.array(indices[start : start + used].reshape(-1, seq_len), dtype="int32") for start in (0, 1)
        )

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocab

    @property
    def frequencies(self) -> Counter[str]:
        return self._counter

    def __getitem__(self, idx: Any) -> tuple[nd.NDArray, nd.NDArray]:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._label)


class WikiText2(_WikiText):
    """Articles of Wikipedia, for language models. A sample is `seq_len` indices of tokens, and those that follow each.

    `segment` is 'train', 'validation' or 'test'. By default `vocab` is made from its tokens. '<eos>' ends each line.
    If `root` has neither the segment's `wiki.*.tokens` nor the archive, that is downloaded.
    """

    __module__ = "ndgrad.gluon.contrib.data.text"

    def __init__(
        self, root: files.Path = _SMALL, segment: str = "train", vocab: Vocabulary | None = None, seq_len: int = 35
    ) -> None:
        super().__init__("wikitext-2", root, segment, vocab, seq_len)


class WikiText103(_WikiText):
    """Like `WikiText2`, with fifty times as much text."""

    __module__ = "ndgrad.gluon.contrib.data.text"

    def __init__(
        self, root: files.Path = _LARGE, segment: str = "train", vocab: Vocabulary | None = None, seq_len: int = 35
    ) -> None:
        super().__init__("wikitext-103", root, segment, vocab, seq_len)
