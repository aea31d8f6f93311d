"""Vocabularies whose tokens have vectors."""

import os as _os
import warnings as _warnings
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _numpy

from ndgrad import ndarray as _nd
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._formats import files as _files
from ndgrad._formats import tables as _tables
from ndgrad._ops.shared.conversion import in_current_class as _in_current_class
from ndgrad.contrib.text import _pretrained
from ndgrad.contrib.text.vocab import Vocabulary as _Vocabulary

__all__ = ["CompositeEmbedding", "CustomEmbedding", "FastText", "GloVe"]
__all__ += ["create", "get_pretrained_file_names", "register"]

_KINDS: dict[str, _Any] = {}


class _Unknown(_Mismatch, KeyError):
    """MXNet raises a KeyError for some unknown names, and asserts for others."""

    __str__ = Exception.__str__


def register(embedding_cls: type) -> type:
    """Let `create` make this class from its name, in any case."""
    if not (isinstance(embedding_cls, type) and issubclass(embedding_cls, _TokenEmbedding)):
        raise _Mismatch(f"only a class that extends an embedding can be registered, got {embedding_cls!r}")
    _KINDS[embedding_cls.__name__.lower()] = embedding_cls
    return embedding_cls


def _kind(name: str) -> _Any:
    if name.lower() not in _KINDS:
        raise _Unknown(f"no embedding is called {name!r}; there are {', '.join(_KINDS)}")
    return _KINDS[name.lower()]


def create(embedding_name: str, **kwargs: _Any) -> _Any:
    """A registered embedding, such as "glove" or "fasttext", made with these arguments."""
    return _kind(embedding_name)(**kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> _Any:
    """The list of one embedding's files, or a dict of those lists."""
    if embedding_name is None:
        return {name: get_pretrained_file_names(name) for name in _KINDS}
    kind = _kind(embedding_name)
    return list(getattr(kind, "pretrained_file_name_sha1", kind._FILES))


class _TokenEmbedding(_Vocabulary):
    _FILES: _Sequence[str] = ()
    _idx_to_vec: _NDArray

    @property
    def idx_to_vec(self) -> _NDArray:
        """A row for each token."""
        return self._idx_to_vec

    @property
    def vec_len(self) -> int:
        return self._idx_to_vec.shape[1]

    def _load_embedding(
        self, path: _files.Path, elem_delim: str, init_unknown_vec: _Callable[..., _Any], encoding: str = "utf8"
    ) -> None:
        if not elem_delim:
            raise _InvalidValue("elem_delim must not be empty")
        name = _os.path.expanduser(_files.name_of(path))
        if not _os.path.exists(name):
            raise _InvalidValue(f"{name}: there is no such file of vectors")
        blocks, early, seen, repeats = [], {}, len(self), []
        for tokens, vectors in _tables.read_vectors(name, elem_delim, encoding):
            new = []
            for row, (line, token) in enumerate(tokens.items()):
                if (index := self._token_to_idx.get(token)) is None:
                    self._token_to_idx[token] = len(self)
                    self._idx_to_token.append(token)
                    new.append(row)
                elif index < seen and index not in early:
                    early[index] = vectors[row]
                else:
                    repeats.append(f"{token!r} on line {line}")
            blocks.append(vectors[new])
        if not blocks:
            raise _InvalidValue(f"{name}: the file has no vectors")
        if repeats:
            _warnings.warn(f"{name}: {len(repeats)} repeated tokens are left out, from {repeats[0]}", stacklevel=3)
        if 0 not in early:
            early[0] = _nd.array(init_unknown_vec(shape=blocks[0].shape[1])).asnumpy()
        table = _numpy.concatenate([[early.get(index, early[0]) for index in range(seen)], *blocks])
        blocks.clear()
        self._idx_to_vec = _in_current_class(_nd.array(table))

    def _adopt(self, vocabulary: _Vocabulary, sources: _Sequence["_TokenEmbedding"]) -> None:
        """Take the tokens of `vocabulary`, with their vectors from `sources` side by side."""
        if not isinstance(vocabulary, _Vocabulary):
            raise _Mismatch(f"vocabulary must be a Vocabulary, got {type(vocabulary).__name__}")
        tokens, reserved = list(vocabulary.idx_to_token), vocabulary.reserved_tokens
        table = _nd.concat(*[each.get_vecs_by_tokens(tokens).as_nd_ndarray() for each in sources], dim=1)
        self._idx_to_token, self._token_to_idx = tokens, dict(vocabulary.token_to_idx)
        self._unknown_token, self._reserved_tokens = vocabulary.unknown_token, reserved and list(reserved)
        self._idx_to_vec = _in_current_class(table)

    def _indices(self, indices: list[int]) -> _NDArray:
        return _nd.array(indices, self._idx_to_vec.context, "int64")

    def get_vecs_by_tokens(self, tokens: _Any, lower_case_backup: bool = False) -> _NDArray:
        """A token's vector, or a row for each of a list. `lower_case_backup` tries an unknown one in lower case."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            listed = [token if token in self._token_to_idx else token.lower() for token in listed]
        rows = _nd.take(self._idx_to_vec.as_nd_ndarray(), self._indices(self.to_indices(listed)))
        return _in_current_class(rows if isinstance(tokens, list) else rows[0])

    def update_token_vectors(self, tokens: _Any, new_vectors: _NDArray) -> None:
        """Replace a token's vector, or those of a list of tokens."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        shape = len(listed), self.vec_len
        if not isinstance(new_vectors, _NDArray) or shape not in (new_vectors.shape, (1, *new_vectors.shape)):
            raise _Mismatch(
                f"new_vectors must be an NDArray of shape {shape}, got {getattr(new_vectors, 'shape', None)}"
            )
        if unknown := [token for token in listed if token not in self._token_to_idx]:
            raise _InvalidValue(f"{unknown[0]!r} is unknown; for all such tokens, update {self.unknown_token!r}")
        rows = new_vectors.as_nd_ndarray().reshape(shape)
        self._idx_to_vec.as_nd_ndarray()[self._indices(self.to_indices(listed))] = rows


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file whose lines are a token and its numbers, for all of them or for a `vocabulary`.

    Other tokens get the file's vector for `unknown_token`, or else `init_unknown_vec(shape=length)`.
    """

    def __init__(
        self,
        pretrained_file_path: _files.Path,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: _Callable[..., _Any] = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        if vocabulary is not None:
            self._adopt(vocabulary, [self])


def _published(kind: str, names: _Sequence[str], name: str, root: _files.Path | None) -> str:
    if name not in names:
        raise _Unknown(f"{kind} has no file {name!r}; get_pretrained_file_names({kind!r}) lists those it has")
    return _pretrained.find(kind, name, root)


@register
class GloVe(CustomEmbedding):
    """One of the GloVe files, in the folder `glove` of `embedding_root`. It is downloaded if it is not there."""

    _FILES = _pretrained.GLOVE

    def __init__(
        self,
        pretrained_file_name: str = "glove.840B.300d.txt",
        embedding_root: _files.Path | None = None,
        init_unknown_vec: _Callable[..., _Any] = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _Any,
    ) -> None:
        path = _published("glove", self._FILES, pretrained_file_name, embedding_root)
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)


@register
class FastText(CustomEmbedding):
    """One of the fastText files, in the folder `fasttext` of `embedding_root`. It is downloaded if it is not there."""

    _FILES = _pretrained.FASTTEXT

    def __init__(
        self,
        pretrained_file_name: str = "wiki.simple.vec",
        embedding_root: _files.Path | None = None,
        init_unknown_vec: _Callable[..., _Any] = _nd.zeros,
        vocabulary: _Vocabulary | None = None,
        **kwargs: _Any,
    ) -> None:
        path = _published("fasttext", self._FILES, pretrained_file_name, embedding_root)
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, its vectors from one or a list of `token_embeddings`, joined."""

    def __init__(self, vocabulary: _Vocabulary, token_embeddings: _Any) -> None:
        sources = token_embeddings if isinstance(token_embeddings, list) else [token_embeddings]
        if not sources or not all(isinstance(each, _TokenEmbedding) for each in sources):
            raise _Mismatch("token_embeddings must be an embedding or a list of them")
        self._adopt(vocabulary, sources)
