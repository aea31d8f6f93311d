"""Sentences as batches."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.rnn._sentences import BucketSentenceIter, encode_sentences

__all__ = ["BucketSentenceIter", "encode_sentences"]

_borrow(globals(), "DataBatch DataDesc DataIter ndarray")
