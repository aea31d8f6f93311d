from tests.optable.spec import INTEGERS, Case, Fixed, Like, Raises, normal, spaced

BYTES = Fixed([[1, 130], [255, 76]], "uint8")

ROWS = [
    Like(
        "packbits",
        [Case(spaced(3, 7)), Case(spaced(9, 2), 0, "little"), Case(spaced(2, 8), -1), Case(spaced(0, 3), 1)],
        [Raises("integers", normal(3)), Raises("bitorder", BYTES, bitorder="middle")],
        (*INTEGERS, "bool"),
    ),
    Like(
        "unpackbits",
        [Case(BYTES), Case(BYTES, 0, bitorder="little"), *[Case(BYTES, 1, count) for count in (0, 3, -3, 20)]],
        [Raises("uint8", normal(3)), Raises("leave out", BYTES, count=-33), Raises("axis 2", BYTES, 2)],
        ("uint8",),
    ),
]
