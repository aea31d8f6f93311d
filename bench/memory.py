"""The peak memory of this process."""

import resource
import sys
from pathlib import Path


def peak_bytes() -> int:
    """On Linux, `getrusage` would report the parent's peak if that were higher."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
