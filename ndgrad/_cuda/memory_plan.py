"""A static memory plan: an offset in one buffer for each allocation that a program's run frees again."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

ALIGNMENT = 256  # as the driver's own


class Allocation(NamedTuple):
    address: int  # that it had in the run
    nbytes: int
    offset: int | None  # None if it outlives the run


class MemoryPlan(NamedTuple):
    size: int
    allocations: list[Allocation]  # in order


def plan_offsets(events: Sequence[tuple[int, int]]) -> MemoryPlan:
    """An event is an address and its bytes, or 0 bytes for a release. Each allocation takes the first gap that fits."""
    size, allocations = 0, []
    last_events = {address: at for at, (address, _) in enumerate(events)}
    live: dict[int, tuple[int, int]] = {}
    spans: list[tuple[int, int]] = []  # the start and the end of each that is live, in order
    for at, (address, nbytes) in enumerate(events):
        if not nbytes:
            if address in live:  # or else it is older than the run
                spans.remove(live.pop(address))
        elif last_events[address] == at:
            allocations.append(Allocation(address, nbytes, None))
        else:
            room = -(-nbytes // ALIGNMENT) * ALIGNMENT
            offset = _first_gap(spans, room)
            live[address] = offset, offset + room
            bisect.insort(spans, live[address])
            allocations.append(Allocation(address, nbytes, offset))
            size = max(size, offset + room)
    return MemoryPlan(size, allocations)


def _first_gap(spans: list[tuple[int, int]], room: int) -> int:
    offset = 0
    for start, end in spans:
        if start - offset >= room:
            break
        offset = end
    return offset
