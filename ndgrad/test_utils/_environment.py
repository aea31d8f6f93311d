"""Where and how a test runs."""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy

from ndgrad import context
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad.util import getenv, setenv


def default_context() -> context.Context:
    return context.current_context()


def set_default_context(ctx: context.Context) -> None:
    """Change this thread's current context, until the end of any `with context:` that it is in."""
    if not isinstance(ctx, context.Context):
        raise InvalidType(f"ctx must be a Context, got {ctx!r}")
    context._defaults.entered[-1] = ctx


def default_dtype() -> type[numpy.float32]:
    return numpy.float32


def list_gpus() -> range:
    """The ids of the GPUs."""
    return range(context.num_gpus())


def has_tvm_ops() -> bool:
    """No operator here is compiled by TVM."""
    return False


def is_op_runnable() -> bool:
    """Every operator runs on every device, so no test need be skipped."""
    return True


def is_cd_run() -> bool:
    """Whether `CD_JOB=1` marks this run as part of a release."""
    return getenv("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    return platform.machine() == "aarch64"


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """A `with` block that sets environment variables, from a name and a value or from a dict. None unsets one."""
    if len(args) != 2 and not (len(args) == 1 and isinstance(args[0], dict)):
        raise Mismatch(f"environment takes a name and a value, or a dict of them, got {args!r}")
    wanted = args[0] if len(args) == 1 else {args[0]: args[1]}
    before = {name: getenv(name) for name in wanted}
    try:
        for name, value in wanted.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """A `with` block in which whatever the process writes to its standard error is lost."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a test of random outcomes, so that only `n` failed assertions in a row fail it."""
    if n < 1:
        raise Mismatch(f"retry needs at least 1 attempt, got {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def attempts(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                try:
                    return test(*args, **kwargs)
                except AssertionError:
                    continue
            return test(*args, **kwargs)

        return attempts

    return decorate
