"""Sentences as batches."""

from ndgrad.rnn._sentences import BucketSentenceIter, encode_sentences

__all__ = ["BucketSentenceIter", "encode_sentences"]
