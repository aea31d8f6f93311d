import itertools

import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal


def by_every_path(data, label, *lengths, use_data_lengths=False, use_label_lengths=False, blank_label="first"):
    steps, batch, classes = data.shape
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    losses = []
    for at in range(batch):
        row = label[at].astype(int).tolist()
        wanted = row[: int(lengths[-1][at]) if use_label_lengths else [*row, padding].index(padding)]
        chances = np.exp(data[: int(lengths[0][at]) if use_data_lengths else steps, at])
        chances /= chances.sum(1, keepdims=True)
        total = sum(
            chances[range(len(path)), path].prod()
            for path in map(list, itertools.product(range(classes), repeat=len(chances)))
            if [each for each, _ in itertools.groupby(path) if each != blank] == wanted
        )
        losses.append(-np.log(total) if total else np.inf)
    return np.array(losses)


DATA, LABEL = normal(4, 2, 3), Fixed([[1, 2], [2, 0]])
TIMED, SIZED = dict(use_data_lengths=True), dict(use_label_lengths=True)
NAN_PADDED = np.where(np.arange(4)[:, None, None] < 3, DATA, np.nan)

ROWS = [
    Op(
        "CTCLoss ctc_loss contrib.CTCLoss contrib.ctc_loss",
        by_every_path,
        [
            Case(DATA, LABEL),
            Case(DATA, Fixed([[0, 0, -1], [1, -1, 0]], "int32"), blank_label="last", id="repeat"),
            Case(DATA, LABEL, Fixed([3, 2]), **TIMED),
            Case(DATA, Fixed([[1, 9], [2, 2]]), None, Fixed([1, 2]), **SIZED),
            Case(DATA, Fixed([[1, 0], [0, 1]]), Fixed([4, 2]), Fixed([2, 1]), blank_label="last", **TIMED, **SIZED),
            Case(DATA, Fixed([[0, 0], [1, 0]]), id="empty", differs="reads outside its memory"),
            Case(DATA, Fixed([[1, 1, 1], [1, 2, 1]]), id="cannot-fit", smooth=False, differs="gives a loss of 0"),
            Case(
                DATA,
                Fixed([[0, 0], [1, 0]]),
                Fixed([0, 0]),
                id="no-time",
                smooth=False,
                differs="needs a step",
                **TIMED,
            ),
            Case(
                normal(2, 1, 3),
                Fixed([[1, 2, 1]]),
                id="longer-than-time",
                grad=np.zeros((2, 1, 3)),
                differs="refuses it",
            ),
            Case(NAN_PADDED, LABEL, Fixed([3, 2]), id="nan-padding", smooth=False, **TIMED),
        ],
        [
            Raises("from 1 to 2", DATA, Fixed([[1, 3], [1, 0]])),
            Raises("from 1 to 2", DATA, Fixed([[1, -1], [1, 0]])),
            Raises("class 2 is the blank", DATA, LABEL, blank_label="last"),
            Raises("from 0 to 4", DATA, LABEL, Fixed([5, 1]), **TIMED),
            Raises("from 0 to 2", DATA, LABEL, Fixed([3, 1]), **SIZED),
            Raises("shape (2,)", DATA, LABEL, Fixed([1]), **TIMED),
            Raises("together", DATA, LABEL, **TIMED),
            Raises("(time, batch, classes)", normal(4, 3), LABEL),
            Raises("a label a sample", DATA, Fixed([[1]])),
        ],
    )
]
