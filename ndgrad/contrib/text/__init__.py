"""Vocabularies and word vectors. See docs/io.md."""

from ndgrad.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
