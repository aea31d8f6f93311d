"""A rank's connection to Hydra, MPICH's launcher, which speaks version 1 of the process management interface (PMI).

The watchdog loads this file without the package, so it imports only the standard library.
"""

import os
import socket
import struct
from pathlib import Path

_ZOMBIE, _EXIT_STATUS = b"Z", 49


def _stat(process: int) -> list[bytes]:
    """The fields of /proc/PID/stat after the name: its state, its parent and so on. Empty if it is gone."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


class Hydra:
    """`proxy` is the process that started this machine's ranks. After any request, Hydra expects `finalize`."""

    def __init__(self, descriptor: int, proxy: int) -> None:
        self.descriptor, self.proxy = descriptor, proxy
        self.rank, self.size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
        self.local_size = int(os.environ["MPI_LOCALNRANKS"])

    def _request(self, command: str) -> dict[str, str]:
        os.write(self.descriptor, f"cmd={command}\n".encode())
        reply = b""
        while not reply.endswith(b"\n"):
            if not (part := os.read(self.descriptor, 1024)):
                raise ConnectionResetError("the launcher has closed its connection")
            reply += part
        return dict(field.split("=", 1) for field in reply.decode().split() if "=" in field)

    def setdefault(self, name: str, value: str) -> str:
        """The first value that any rank of the job has given for `name`."""
        service = f"ndgrad-{self._request('get_my_kvsname')['kvsname']}-{name}"
        self._request(f"publish_name service={service} port={value}")  # refused if the name is taken
        return self._request(f"lookup_name service={service}").get("port", value)

    def finalize(self) -> None:
        self._request("finalize")

    def abort(self) -> None:
        os.write(self.descriptor, b"cmd=abort exitcode=1\n")

    def is_running(self) -> bool:
        return _stat(self.proxy)[:1] not in ([], [_ZOMBIE])

    def local_processes(self) -> list[int]:
        """The ranks on this machine that are still running."""
        stats = {int(each): _stat(int(each)) for each in os.listdir("/proc") if each.isdecimal()}
        return [each for each, stat in stats.items() if stat and stat[0] != _ZOMBIE and int(stat[1]) == self.proxy]

    def exit_code(self, process: int) -> int | None:
        """Of a rank that has ended, until the proxy collects it. It is negative for a signal."""
        stat = _stat(process)
        return os.waitstatus_to_exitcode(int(stat[_EXIT_STATUS])) if stat and stat[0] == _ZOMBIE else None


def connection() -> Hydra | None:
    """None under another launcher, and in a subprocess that has a rank's environment but not its descriptor."""
    if not {"PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_HOSTNAME", "MPI_LOCALNRANKS"} <= os.environ.keys():
        return None
    descriptor = int(os.environ["PMI_FD"])
    try:
        is_blocking = os.get_blocking(descriptor)
        with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as duplicate:
            os.set_blocking(descriptor, is_blocking)  # a default timeout changes the mode, which the two share
            (peer,) = struct.unpack("i", duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
        is_hydra = Path(f"/proc/{peer}/comm").read_bytes() == b"hydra_pmi_proxy\n"
    except OSError:
        return None
    return Hydra(descriptor, peer) if is_hydra else None
