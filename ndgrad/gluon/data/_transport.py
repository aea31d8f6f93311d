"""How a batch gets from a worker to its parent: pickled, but with each large array in a file in memory.

The files have no names and their descriptors go over the worker's socket, so no kill can leave one behind.
"""

import io
import os
import pickle
import socket
import sys
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, ndarray
from ndgrad._core.host import from_host, host_view
from ndgrad._core.processes import Mapping, mapping_count, memory_file
from ndgrad.context import Context

_LEAST_BYTES = 256 * 1024  # a smaller array is as quick through the socket
# For each worker. Descriptors in a socket count against the limit on open files.
_MOST_FILES = 32 if sys.platform == "linux" else 0
_MOST_MAPPINGS = 256  # a process has only so many, so one that keeps its batches gets copies


class SharedMemoryFull(MXNetError, MemoryError):
    pass


class Message(NamedTuple):
    pickled: bytes
    files: list[int]


def _restore(data: Any, shape: Shape, dtype: type, context: Context, is_numpy: bool) -> NDArray:
    if isinstance(source := memoryview(data).obj, Mapping):
        array = source.as_array(shape, dtype, context)
    else:
        array = from_host(numpy.frombuffer(data, dtype).reshape(shape), dtype, context)
    return array.as_np_ndarray() if is_numpy else array


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """An array's own pickle would copy its elements. This one offers them out of band, as NumPy's does."""
        if not isinstance(item, NDArray) or item.stype != "default" or item.context.device_type == "gpu":
            return NotImplemented
        data = pickle.PickleBuffer(host_view(item).reshape(-1).view(numpy.uint8).data)
        return _restore, (data, item.shape, numpy.dtype(item.dtype).type, item.context, isinstance(item, ndarray))


def _close(files: list[int]) -> None:
    for each in files:
        os.close(each)


class Packer:
    """A worker's side. It keeps each file open until the parent has moved on, so that the worker frees the pages."""

    def __init__(self) -> None:
        self._files: dict[int, list[int]] = {}  # by the batch's number

    def release(self, before: int) -> None:
        """Close the files of earlier batches, which the parent must have received."""
        for number in [each for each in self._files if each < before]:
            _close(self._files.pop(number))

    def pack(self, number: int, batch: Any) -> Message:
        files = self._files[number] = []
        room = _MOST_FILES - sum(map(len, self._files.values()))

        def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            if data.nbytes < _LEAST_BYTES or len(files) >= room:
                return True
            try:
                files.append(memory_file())
                # A write reports a lack of memory, where a store through a mapping would die of SIGBUS.
                with open(files[-1], "wb", closefd=False) as file:
                    file.write(data)
            except OSError as error:
                raise SharedMemoryFull(
                    f"a DataLoader worker cannot put {data.nbytes} bytes in shared memory: {error.strerror}; "
                    "lower batch_size, prefetch or num_workers, or pass thread_pool=True"
                ) from None
            return False

        pickled = io.BytesIO()
        try:
            _Pickler(pickled, 5, buffer_callback=stays_in_band).dump(batch)
        except BaseException:
            _close(self._files.pop(number))
            raise
        return Message(pickled.getvalue(), files)


class Channel:
    """One end of the socket between a worker and its parent."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self._socket = socket.fromfd(pipe.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)  # for descriptors
        self._socket.setblocking(True)  # whatever socket.setdefaulttimeout says

    def close(self) -> None:
        self.pipe.close()
        self._socket.close()

    def send(self, message: Message) -> None:
        self.pipe.send_bytes(message.pickled)
        socket.send_fds(self._socket, [b"\0"], message.files)

    def receive(self) -> Message:
        pickled = self.pipe.recv_bytes()
        mark, files, flags, _ = socket.recv_fds(self._socket, 1, _MOST_FILES)
        if not mark:
            raise EOFError
        if flags & socket.MSG_CTRUNC:
            _close(files)
            raise MXNetError("a DataLoader cannot receive a batch: this process has too many open files")
        return Message(pickled, files)


def unpack(message: Message) -> Any:
    """The batch. This closes the files."""
    try:
        buffers: list[Any] = [Mapping(each, os.fstat(each).st_size) for each in message.files]
    except OSError as error:
        raise SharedMemoryFull(f"a DataLoader cannot map a batch from shared memory: {error.strerror}") from None
    finally:
        _close(message.files)
    if mapping_count() > _MOST_MAPPINGS:
        buffers = [bytearray(each) for each in buffers]
    return pickle.loads(message.pickled, buffers=buffers)
