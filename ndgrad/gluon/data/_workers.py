"""Processes and threads that make batches. Each answers its own tasks in the order it was given them."""

import itertools
import multiprocessing
import os
import pickle
import signal
import stat
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Any

from ndgrad import autograd, util
from ndgrad._base.errors import MXNetError
from ndgrad._core.processes import exit_with_parent
from ndgrad.context import cpu
from ndgrad.gluon.data._seeds import Seeds, adopt_late_generators, seed_batch
from ndgrad.gluon.data._transport import Channel, Message, Packer, unpack

Fetch = Callable[[Any], Any]
Answer = tuple[Any, BaseException | None]  # a batch, or what making it raised
_GLANCE = 0.1  # seconds between checks that the workers are alive


class WorkerTimeout(MXNetError, TimeoutError, multiprocessing.TimeoutError):
    pass


class WorkerTraceback(Exception):
    """The cause of an exception that comes from another process."""


def _kinds(base: type[BaseException] = BaseException) -> Iterator[type[BaseException]]:
    yield base
    for each in type.__subclasses__(base):
        yield from _kinds(each)


class _Failure:
    """An exception on its way to the parent. It arrives even if pickle cannot carry it."""

    def __init__(self, error: Exception) -> None:
        self.text, self.trace = str(error), "".join(traceback.format_exception(error))
        self.lineage = [(id(each), each.__qualname__) for each in type(error).__mro__]  # a fork keeps addresses
        self.pickled = b""
        with suppress(Exception):
            self.pickled = pickle.dumps(error)

    def rebuilt(self) -> BaseException:
        error = None
        with suppress(Exception):
            error = pickle.loads(self.pickled)
        if error is None or str(error) != self.text:
            known = {(id(each), each.__qualname__): each for each in _kinds()}
            for kind in (known[each] for each in self.lineage if each in known):
                with suppress(Exception):
                    error = kind.__new__(kind)
                    error.args = (self.text,)
                    break
        assert error is not None  # BaseException itself can always be made
        error.__cause__ = WorkerTraceback(f"in a DataLoader worker:\n{self.trace}")
        return error


def _listen(pipe: Connection, tasks: SimpleQueue) -> None:
    with suppress(EOFError, OSError):
        while True:
            tasks.put(pipe.recv_bytes())
    os._exit(0)  # the parent has gone


def _reply(channel: Channel, answers: SimpleQueue) -> None:
    try:
        while True:
            channel.send(answers.get())
    except ConnectionError:
        pass  # the parent has gone
    except OSError:
        traceback.print_exc()
        os._exit(1)  # or the parent would wait for the rest of the message


def _leave_launcher() -> None:
    """MPI's launcher learns of a rank's death when this socket closes, so a worker must not hold it open."""
    with suppress(KeyError, ValueError, OSError):
        descriptor = int(os.environ["PMI_FD"])
        # The variable may outlive the socket, whose number is then some other file's.
        if os.get_inheritable(descriptor) and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with open(os.devnull, "r+b") as nothing:
                os.dup2(nothing.fileno(), descriptor)


def _serve(pipe: Connection, parent: int, fetch: Fetch, seeds: Seeds) -> None:
    _leave_launcher()
    exit_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent deals with it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tasks: SimpleQueue = SimpleQueue()
    answers: SimpleQueue = SimpleQueue()
    # With a thread for each direction, a full pipe stops neither the parent nor the next batch.
    threading.Thread(target=_reply, args=(Channel(pipe), answers), daemon=True).start()
    threading.Thread(target=_listen, args=(pipe, tasks), daemon=True).start()
    packer = Packer()
    with cpu(), autograd.pause():
        for served in itertools.count():
            try:
                number, indices, received = pickle.loads(tasks.get())
                packer.release(received - 1)  # a loop still holds its last batch while it asks for the next
                seed_batch(seeds, number)
                batch = fetch(indices)
                if not served and adopt_late_generators(seeds, fetch):  # which would start alike in every epoch
                    seed_batch(seeds, number)
                    batch = fetch(indices)
                answer = packer.pack(number, batch)
                del batch  # the next one can have its memory
            except Exception as error:
                answer = Message(pickle.dumps(_Failure(error)), [])
            with suppress(AttributeError, OSError, ValueError):
                sys.stdout.flush()  # a worker is killed, so it has no later chance
            answers.put(answer)


_parent_ends: weakref.WeakSet[Channel] = weakref.WeakSet()


def _close_parent_ends() -> None:
    """A copy left open in a child would hide the parent's death from a worker."""
    for channel in list(_parent_ends):
        channel.close()


os.register_at_fork(after_in_child=_close_parent_ends)


class ProcessWorker:
    def __init__(self, fetch: Fetch, seeds: Seeds) -> None:
        forking = multiprocessing.get_context("fork")
        ours, theirs = forking.Pipe()
        self._channel = Channel(ours)
        _parent_ends.add(self._channel)
        self._process = forking.Process(target=_serve, args=(theirs, os.getpid(), fetch, seeds), daemon=True)
        with theirs:
            self._process.start()

    def submit(self, number: int, indices: Any, received: int) -> None:
        with suppress(ConnectionError):  # `answer` reports a death
            self._channel.pipe.send((number, indices, received))

    def answer(self, seconds: float) -> Answer | None:
        try:
            if not self._channel.pipe.poll(seconds):
                return None
            message = self._channel.receive()
        except (EOFError, OSError):
            self._process.join(5)
            self.check()
            raise MXNetError("a DataLoader worker closed its connection") from None
        found = unpack(message)
        return (None, found.rebuilt()) if isinstance(found, _Failure) else (found, None)

    def check(self) -> None:
        if (code := self._process.exitcode) is not None:
            how = f"exited with status {code}" if code >= 0 else f"died of signal {-code} ({signal.strsignal(-code)})"
            hint = "; the system may have run out of memory" * (code == -signal.SIGKILL)
            raise MXNetError(f"DataLoader worker {self._process.pid} {how}{hint}") from None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._channel.close()


class ThreadWorker:
    """It shares the random streams of its process, and so ignores `seeds`."""

    def __init__(self, fetch: Fetch, seeds: Seeds) -> None:
        self._tasks: SimpleQueue = SimpleQueue()
        self._answers: SimpleQueue = SimpleQueue()
        self._stopped = False
        modes = util.is_np_shape(), util.is_np_array()  # which a `with` block sets for this thread alone
        threading.Thread(target=self._serve, args=(fetch, *modes), name="DataLoader worker", daemon=True).start()

    def _serve(self, fetch: Fetch, np_shape: bool, np_array: bool) -> None:
        while True:
            indices = self._tasks.get()
            if self._stopped:
                return
            try:
                with util.np_shape(np_shape), util.np_array(np_array):
                    self._answers.put((fetch(indices), None))
            except BaseException as error:
                self._answers.put((None, error))

    def submit(self, number: int, indices: Any, received: int) -> None:
        self._tasks.put(indices)

    def answer(self, seconds: float) -> Answer | None:
        with suppress(Empty):
            return self._answers.get(timeout=seconds)
        return None

    def check(self) -> None:
        """A thread cannot die alone."""

    def stop(self) -> None:
        self._stopped = True
        self._tasks.put(None)


def _stop(workers: list[ProcessWorker | ThreadWorker], owner: int) -> None:
    while workers and os.getpid() == owner:
        workers.pop().stop()


class Pool:
    """Workers that take batches in turn. They end at `close`, when the pool is dropped, or with the interpreter."""

    def __init__(self, count: int, threads: bool, fetch: Fetch, seeds: Seeds) -> None:
        self._workers: list[ProcessWorker | ThreadWorker] = []
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        for _ in range(count):
            self._workers.append((ThreadWorker if threads else ProcessWorker)(fetch, seeds))

    def submit(self, number: int, indices: Any, received: int) -> None:
        """`received` counts the batches that have been answered so far."""
        self._workers[number % len(self._workers)].submit(number, indices, received)

    def answer(self, number: int, timeout: float | None) -> Answer:
        start = time.monotonic()
        while (found := self._workers[number % len(self._workers)].answer(_GLANCE)) is None:
            for each in self._workers:
                each.check()
            if timeout is not None and time.monotonic() - start > timeout:
                raise WorkerTimeout(
                    f"a DataLoader worker took more than {timeout:g} seconds over batch {number}; "
                    "if the dataset is that slow, pass a larger timeout"
                )
        return found
