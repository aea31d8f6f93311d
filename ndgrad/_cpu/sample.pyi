import enum

class Reading(enum.IntEnum):
    GRID = 0
    FADING = 1
    CUT = 2
