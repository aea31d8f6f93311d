"""Sentences as numbers, and as batches of like length."""

import bisect
import collections
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.checks import check_choice, whole
from ndgrad._base.errors import Mismatch
from ndgrad._formats.identifiers import dtype_for, first_changed
from ndgrad.io import DataBatch, DataDesc, DataIter


def encode_sentences(
    sentences: Iterable[Iterable[Any]], vocab: dict[Any, int] | None = None, invalid_label: int = -1,
    invalid_key: Any = "\n", start_label: int = 0, unknown_token: Any = None,
) -> tuple[list[list[int]], dict[Any, int]]:  # fmt: skip
    """The sentences as lists of numbers, and the vocabulary.

    Without `vocab`, words are numbered from `start_label` as they appear. With it, other words count as
    `unknown_token`, which is added if it is missing; without that, they are an error.
    """
    words = {invalid_key: invalid_label} if vocab is None else vocab
    used, free = {invalid_label, *words.values()}, start_label

    def number(word: Any) -> int:
        nonlocal free
        if word not in words and vocab is not None:
            if unknown_token is None:
                raise Mismatch(f"{word!r} is not in the vocabulary, and there is no unknown_token")
            word = unknown_token
        if word not in words:
            while free in used:
                free += 1
            words[word], free = free, free + 1
        return words[word]

    return [[number(word) for word in sentence] for sentence in sentences], words


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model: the label of each word is the next.

    A sentence is filled with `invalid_label` to the least of `buckets` that holds it, or dropped if none does. By
    default each length with a batch of sentences is a bucket. A bucket's incomplete batch is left out.
    `dtype` gives way to a wider one if it would change a word's number.
    """

    def __init__(
        self, sentences: Sequence[Sequence[int]], batch_size: int, buckets: Iterable[int] | None = None,
        invalid_label: int = -1, data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:  # fmt: skip
        super().__init__(whole("batch_size", batch_size, 1))
        self.layout, self.major_axis = check_choice("layout", layout, "NT", "TN"), layout.find("N")
        self.data_name, self.label_name, self.dtype, self.invalid_label = data_name, label_name, dtype, invalid_label
        counts = collections.Counter(map(len, sentences))
        lengths = sorted(buckets or [length for length, count in counts.items() if length and count >= batch_size])
        members = collections.defaultdict(list)
        for each in sentences:
            members[bisect.bisect_left(lengths, len(each))].append(each)
        if dropped := members.pop(len(lengths), None):
            print(f"WARNING: discarded {len(dropped)} sentences longer than the largest bucket.")
        if not members:
            raise Mismatch(f"no sentence fits a bucket of {lengths}; give buckets, or a smaller batch_size")
        self.buckets = [lengths[at] for at in sorted(members)]
        words = numpy.concatenate([[invalid_label], *(x for each in members.values() for x in each if len(x))])
        self.dtype = dtype_for(words, dtype)
        self._stated_dtype = numpy.float32 if first_changed(words, numpy.float32) is None else self.dtype  # as in MXNet
        self.data = [self._padded(members[at], lengths[at]) for at in sorted(members)]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        self.idx = [(at, n * batch_size) for at, rows in enumerate(self.data) for n in range(len(rows) // batch_size)]
        self.reset()

    def _padded(self, sentences: list[Any], length: int) -> numpy.ndarray:
        rows = numpy.full((len(sentences), length), self.invalid_label, self.dtype)
        for row, each in zip(rows, sentences, strict=True):
            row[: len(each)] = each
        return rows

    def _described(self, length: int) -> list[list[DataDesc]]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [[DataDesc(name, shape, self._stated_dtype, self.layout)] for name in (self.data_name, self.label_name)]

    def reset(self) -> None:
        """The order of the batches follows `random.seed`, and that of the sentences `numpy.random.seed`."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            numpy.random.shuffle(rows)

    def next(self) -> DataBatch:
        if self.curr_idx >= len(self.idx):
            raise StopIteration
        at, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[at][start : start + self.batch_size]
        following = numpy.full_like(words, self.invalid_label)
        following[:, :-1] = words[:, 1:]
        data, label = ([nd.array(each.T if self.major_axis else each, dtype=self.dtype)] for each in (words, following))
        return DataBatch(data, label, 0, None, self.buckets[at], *self._described(self.buckets[at]))
