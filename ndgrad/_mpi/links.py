"""Idle TCP connections between a job's machines, which fail when a link does. MPI would wait for ever.

The kernels send and answer the keepalive probes, so a rank that is merely busy is never taken for lost.
"""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ndgrad._base.errors import InvalidValue

_LONGEST = 86400  # seconds


def timeout() -> int:
    """For how many seconds a machine may fail to answer."""
    text = os.environ.get("NDGRAD_LINK_TIMEOUT", "10")
    if not text.isdecimal() or not 2 <= int(text) <= _LONGEST:
        raise InvalidValue(f"NDGRAD_LINK_TIMEOUT must be a whole number of seconds from 2 to {_LONGEST}, got {text!r}")
    return int(text)


def _connect(address: tuple[str, int], seconds: int) -> socket.socket | None:
    try:
        link = socket.create_connection(address, min(seconds, 10))
    except OSError:  # MPI may have a network of its own, so the job can still run
        return None
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, seconds * 1000)
    return link


def connect(leaders: Any, seconds: int) -> tuple[socket.socket, dict[socket.socket, str]]:
    """This machine's listener, and a link to each other host. `leaders` is a communicator of one rank for each."""
    # Nothing is accepted or read: a connection that waits in the backlog answers probes too.
    listener = socket.create_server(("", 0), backlog=2 * leaders.size)
    addresses = leaders.allgather((os.environ.get("PMI_HOSTNAME", socket.gethostname()), listener.getsockname()[1]))
    del addresses[leaders.rank]
    with ThreadPoolExecutor(32) as pool:
        links = list(pool.map(lambda address: _connect(address, seconds), addresses))
    return listener, {link: host for link, (host, _) in zip(links, addresses, strict=True) if link}
