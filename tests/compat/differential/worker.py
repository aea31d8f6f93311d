"""Runs calls in either library. As a program, it serves MXNet's results and signatures over a pipe."""

import contextlib
import functools
import inspect
import io
import os
import pickle
import resource
import signal
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe

import numpy as np

from tests.optable.symbols import is_numpy

CPU = "the CPU's Context"
CRASHED = dict(error="MXNet crashed or hung")
CPU_SECONDS, SECONDS, MEMORY = 0.3, 2, 2 << 30  # limits for one call


@dataclass(eq=False)
class Array:
    """An input. Only `data` takes the dtype under test, and has a gradient."""

    values: np.ndarray
    data: bool

    def __repr__(self):
        return f"{self.values.dtype}{list(self.values.shape)}"


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        """NumPy 1 cannot read what NumPy 2 pickles."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return (type(value), (value.item(),)) if isinstance(value, np.generic) else NotImplemented


def dumps(value):
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


def function_of(mx, name):
    return functools.reduce(getattr, name.split("."), mx if is_numpy(name) else mx.nd)


def _leaves(result):
    return [x for each in result for x in _leaves(each)] if isinstance(result, list | tuple) else [result]


def _host(value):
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def head(output, at):
    return np.cos(np.arange(output.size) * 1.7 + at).reshape(output.shape).astype(output.dtype)


def _stages(mx, name, args, kwargs, train, differentiate, method):
    array, inputs = mx.np.array if is_numpy(name) else mx.nd.array, {}

    def made(value):
        if isinstance(value, Array):
            return inputs.setdefault(value, array(value.values, dtype=value.values.dtype))
        if type(value) is list:
            return [made(each) for each in value]
        return mx.cpu() if type(value) is str and value == CPU else value

    args, kwargs = made(args), {key: made(value) for key, value in kwargs.items()}
    variables = [x for given, x in inputs.items() if given.data and differentiate]
    for each in variables:
        each.attach_grad()
    function = getattr(args.pop(0), name.rpartition(".")[2]) if method else function_of(mx, name)
    mode = mx.autograd.train_mode() if train else contextlib.nullcontext()
    with mx.autograd.record(train_mode=train) if variables else mode:
        result = function(*args, **kwargs)
    outputs = [each for each in _leaves(result) if each is not None]
    values = [_host(each) for each in outputs]
    yield "state", [x.asnumpy() for x in inputs.values()]
    yield "listed", isinstance(result, list | tuple)
    yield "output", values
    floats = [at for at, each in enumerate(values) if each.dtype.kind == "f"]
    if variables and floats:
        heads = [array(head(values[at], at), dtype=values[at].dtype) for at in floats]
        mx.autograd.backward([outputs[at] for at in floats], heads, train_mode=train)
        yield "gradient", [each.grad.asnumpy() for each in variables]
        yield "state", [x.asnumpy() for x in inputs.values()]


def evaluate(mx, name, *call):
    """The stages that were reached, and the `error` that stopped the next. `state` is the inputs after the call."""
    result = {}
    if is_numpy(name):
        mx.npx.set_np()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            result.update(_stages(mx, name, *call))
        except Exception as error:
            result["error"] = f"{type(error).__name__}: {error}"
    mx.npx.reset_np()
    return result


def signature(mx, name):
    """Each parameter's name, kind and default. For a generated function, also how the operator describes each.

    None if there is no such function.
    """
    try:
        function = function_of(mx, name)
    except AttributeError:
        return None
    found = []
    with contextlib.suppress(ValueError, TypeError):  # NumPy's ufuncs state none
        found = [(x.name, x.kind.name, repr(x.default)) for x in inspect.signature(function).parameters.values()]
    registered = name.removeprefix("_internal.").removeprefix("npx.")
    registered = "_npx_" + registered if is_numpy(name) else "_" * ("." in registered) + registered
    registered, described = registered.replace(".", "_"), {}
    if (
        "<string>" in repr(getattr(function, "__code__", ""))
        and registered in mx.operator.get_all_registered_operators()
    ):
        arguments = mx.operator.get_operator_arguments(registered)
        described = dict(zip(arguments.names, arguments.types, strict=True))
    return dict(parameters=found, described=described)


def _answer(mx, batch, pipe):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for each in (signal.SIGSEGV, signal.SIGFPE, signal.SIGBUS):
        signal.signal(each, signal.SIG_DFL)
    for function, *request in batch:
        if function is evaluate:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            signal.alarm(SECONDS)
        pipe.send_bytes(dumps(function(mx, *request)))


def _answer_in_child(mx, batch):
    """The answers that a new process gives before it ends."""
    reader, writer = Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            _answer(mx, batch, writer)
        finally:
            os._exit(0)
    writer.close()
    answers = []
    with reader, contextlib.suppress(EOFError, OSError):  # OSError: it died within an answer
        while len(answers) < len(batch):
            answers.append(reader.recv_bytes())
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return answers


def serve(mx, requests, replies):
    """Reply to each batch with one answer a request.

    Some calls crash MXNet, hang it or corrupt its heap. So this process runs none, and no child outlives its batch.
    """
    with contextlib.suppress(EOFError):
        while True:
            batch, answers = pickle.loads(requests.recv_bytes()), []
            while len(answers) < len(batch):
                answers += _answer_in_child(mx, batch[len(answers) :])
                if len(answers) < len(batch):
                    answers.append(dumps(CRASHED))
            replies.send_bytes(dumps(answers))


def main():
    requests, replies = Connection(os.dup(0)), Connection(os.dup(1))
    os.dup2(2, 1)
    os.environ.update(MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.update(DMLC_LOG_STACK_TRACE_DEPTH="1")
    os.environ.update(DNNL_MAX_CPU_ISA="AVX2")  # so that its faults are the same on every processor
    import mxnet

    serve(mxnet, requests, replies)
