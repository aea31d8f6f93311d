"""Builds a family's source for one dtype, and compiles it on first use through a cache on disk."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ndgrad._base.errors import MXNetError
from ndgrad._core.dtypes import DTYPES, TABLE
from ndgrad._cuda.driver import nvcc_path
from ndgrad._cuda.gpu import THREADS

FORMULAS = Path(__file__).parents[1] / "_formulas"
_KERNELS = Path(__file__).parent / "kernels"
_SYSTEM_HEADERS = ("cmath", "cstdint", "cstring", "limits", "type_traits")
_NVCC_SETTINGS = "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"
_CACHE_VERSION = 1

C_TYPES = {row.name: row.cpp_type for row in TABLE}
SOURCES: list["Source"] = []
_lock = threading.RLock()


class Source:
    """`kernels/<name>.cu`, which is compiled once for each of `dtypes`, as `T`.

    `constants` and the text `preface(dtype)` come before it. With `exact`, no multiply-add is fused.
    With `half`, the float16 instructions are there for every dtype. With `tensor_cores`, float16 has those too.
    """

    def __init__(
        self,
        name: str,
        dtypes: tuple[Any, ...] = DTYPES,
        *,
        preface: Callable[[str], str] = lambda dtype: "",
        exact: bool = False,
        half: bool = False,
        tensor_cores: bool = False,
        **constants: int,
    ) -> None:
        self.name, self.dtypes = name, tuple(each.__name__ for each in dtypes)
        self._preface, self._exact, self._half, self._tensor_cores = preface, exact, half, tensor_cores
        self._constants = dict(THREADS=THREADS, **constants)
        SOURCES.extend([self] if dtypes else [])  # one that is generated has no dtypes of its own

    def text(self, dtype: str) -> str:
        constants = "".join(f"constexpr int {name} = {value};\n" for name, value in self._constants.items())
        body = _inlined(_KERNELS / f"{self.name}.cu", set())
        return f"#define ELEMENT {C_TYPES[dtype]}\n{constants}{self._preface(dtype)}{body}"

    def options(self, dtype: str) -> list[str]:
        options = ["-std=c++17", "--expt-relaxed-constexpr", *[f"--pre-include={each}" for each in _SYSTEM_HEADERS]]
        if self._half or dtype == "float16":  # this header doubles the time that a small module takes
            options += ["--pre-include=cuda_fp16.h", "-DHARDWARE_HALF"]
        if self._tensor_cores and dtype == "float16":
            options += ["--pre-include=mma.h", "-DTENSOR_CORES"]
        # The shared headers declare more than one module uses, and compare unsigned types with zero too.
        return options + ["--diag-suppress=177,186"] + ["--fmad=false"] * self._exact


def _inlined(path: Path, seen: set[str]) -> str:
    """The file with its headers spelled out. An #include would make PyCUDA run nvcc even for a cached module."""

    def expand(match: re.Match[str]) -> str:
        name = match["name"]
        if name is None or name in seen:
            return ""
        seen.add(name)
        return _inlined((_KERNELS if (_KERNELS / name).exists() else FORMULAS) / name, seen)

    return re.sub(r'^#(?:include "(?P<name>.+)"|include <.+|pragma once)$', expand, path.read_text("utf-8"), flags=re.M)


def _cache_root() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ndgrad")
    return Path(os.environ.get("NDGRAD_CACHE_DIR") or shared, f"cuda-{_CACHE_VERSION}")


def _built(gpu: Any, source: Source, dtype: str) -> Any:
    from pycuda import compiler

    text, options = source.text(dtype), source.options(dtype)
    nvcc, architecture = nvcc_path(), gpu.architecture
    build = functools.partial(compiler.SourceModule, text, nvcc, options, no_extern_c=True, arch=architecture)
    # PyCUDA's own key holds its path, so another environment's image would be a miss.
    key = text, options, architecture, compiler.get_nvcc_version(nvcc), os.path.abspath(compiler.__file__)
    settings = tuple((name, os.environ[name]) for name in _NVCC_SETTINGS if name in os.environ)
    folder = _cache_root() / f"{source.name}-{dtype}-{hashlib.sha256(repr(key + settings).encode()).hexdigest()[:32]}"
    try:
        return build(cache_dir=str(folder)) if _is_whole(folder) else _built_into(folder, build)
    except OSError:  # the cache is read-only or full, or was deleted meanwhile
        return build(cache_dir=False)


def _built_into(folder: Path, build: Callable[..., Any]) -> Any:
    """PyCUDA's writes are not atomic, so it fills a private folder, which then takes the shared name."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    fresh = folder.with_name(uuid.uuid4().hex)
    fresh.mkdir()  # mkdtemp would keep other users out
    try:
        built = build(cache_dir=str(fresh))
        with contextlib.suppress(OSError):  # another process was first
            if any(fresh.iterdir()):  # PYCUDA_DISABLE_CACHE leaves it empty
                (fresh / "sha256").write_text(_checksum(fresh))
                fresh.rename(folder)
        return built
    finally:
        shutil.rmtree(fresh, ignore_errors=True)


def _checksum(folder: Path) -> str:
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(folder.glob("*.cubin")))).hexdigest()


def _is_whole(folder: Path) -> bool:
    """The driver is given no length with an image, so a damaged one could crash it."""
    try:
        return (folder / "sha256").read_bytes() == _checksum(folder).encode()
    except OSError:
        return False


def module(gpu: Any, source: Source, dtype: str) -> Any:
    """The SourceModule on `gpu`."""
    with _lock:
        if (source, dtype) not in gpu.cache:
            try:
                gpu.cache[source, dtype] = gpu.call(_built, gpu, source, dtype)
            except OSError as error:
                raise MXNetError(f"cannot compile the {source.name} kernels with nvcc: {error}") from None
        return gpu.cache[source, dtype]


def load(gpu: Any, source: Source, dtype: str, name: str) -> Any:
    """The PyCUDA function of the kernel `name`."""
    return gpu.call(module(gpu, source, dtype).get_function, f"ndgrad_{name}")
