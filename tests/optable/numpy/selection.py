from tests.optable.spec import NUMBERS, Case, Fixed, Like, Raises, Several, normal, spaced

MASKS = Several(Fixed([True, False, False], "bool"), Fixed([[True, True, False], [False, False, True]], "bool"))
CHOICES = Several(spaced(2, 3), spaced(3))

ROWS = [
    Like(
        "select",
        [Case(MASKS, CHOICES, dtypes=NUMBERS), Case(MASKS, CHOICES, spaced()), Case(MASKS, CHOICES, 2.5)],
        [
            Raises("as many", MASKS, Several(normal(3))),
            Raises("bools", Several(normal(3)), Several(normal(3))),
            Raises("broadcast", MASKS, Several(normal(2), normal(2))),
        ],
    ),
    Like(
        "choose",
        [
            Case(Fixed([1, 0, 1], "int32"), CHOICES),
            Case(Fixed([[[-1]], [[2]]], "int64"), CHOICES, mode="wrap"),
            Case(Fixed([-1, 5, 0], "int8"), CHOICES, mode="clip"),
            Case(Fixed(True, "bool"), CHOICES),
        ],
        [
            Raises("out of range", Fixed([2, 0, 0], "int32"), CHOICES),
            Raises("integers", normal(3), CHOICES),
            Raises("broadcast", Fixed([0, 0], "int32"), CHOICES),
        ],
    ),
    Like("choose", [Case(Fixed([1, 0], "int32"), spaced(3, 2))], in_graphs=False),
]
