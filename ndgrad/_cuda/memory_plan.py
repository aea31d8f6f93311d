"""A static memory plan: an offset in one buffer for each allocation of a program's run."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

ALIGNMENT = 256  # as the driver's own


class MemoryPlan(NamedTuple):
    size: int
    allocations: list[tuple[int, int]]  # the offset and the bytes of each, in order
    kept: dict[int, int]  # the offsets of those that outlive the run, by the address that they had


def plan_offsets(events: Iterable[tuple[int, int]]) -> MemoryPlan:
    """An event is an address and its bytes, or 0 bytes for a release. Each allocation takes the first gap that fits."""
    size, allocations = 0, []
    live: dict[int, tuple[int, int]] = {}
    spans: list[tuple[int, int]] = []  # the start and the end of each that is live, in order
    for address, nbytes in events:
        if not nbytes:
            if address in live:  # or else it is older than the run
                spans.remove(live.pop(address))
            continue
        room, offset = -(-nbytes // ALIGNMENT) * ALIGNMENT, 0
        for start, end in spans:
            if start - offset >= room:
                break
            offset = end
        live[address] = offset, offset + room
        bisect.insort(spans, live[address])
        allocations.append((offset, nbytes))
        size = max(size, offset + room)
    return MemoryPlan(size, allocations, {address: span[0] for address, span in live.items()})
