"""Programs with control flow, as functions of `F` and their inputs. This also runs in MXNet's environment."""


def recurrence(F, xs, h, w):
    def step(x, h):
        h = F.tanh(F.dot(h, w * 0.5) + x)
        return h * 2, h

    return F.contrib.foreach(step, xs, h)


def two_sequences(F, xs, ys, h):
    def step(rows, states):
        total = states[0] + rows[0] * rows[1]
        return [total, rows[0]], [total, states[1] * F.sin(rows[1])]

    outputs, states = F.contrib.foreach(step, [xs, ys], [h, h * 2])
    return *outputs, *states


def nested(F, xs, h):
    def outer(row, h):
        inner, h = F.contrib.foreach(lambda x, h: (x * h, F.cos(h + x)), row, h)
        return F.sum(inner, axis=0), h

    return F.contrib.foreach(outer, xs, h)


def over_a_vector(F, xs):
    return [F.contrib.foreach(lambda x, _: (x * x, []), xs, [])[0]]


def counted(F, x, w):
    outputs, (count, x) = F.contrib.while_loop(
        lambda i, x: i < 3, lambda i, x: (x * w, [i + 1, F.sin(x) * w]), [F.zeros((1,)), x], max_iterations=5
    )
    return F.slice_axis(outputs, axis=0, begin=0, end=3), count, x


def capped(F, x):
    return F.contrib.while_loop(lambda x: F.sum(x * x) > 0, lambda x: ([], [F.cos(x)]), [x], max_iterations=4)[1]


def branch(sign):
    def chosen(F, x, y):
        return F.contrib.cond(F.sum(x * x) * sign > 0, lambda: [x * y, x + 1], lambda: [F.exp(y), F.sin(x)])

    return chosen


FLOWS = dict(
    recurrence=(recurrence, (4, 2, 3), (2, 3), (3, 3)),
    two_sequences=(two_sequences, (3, 2), (3, 2), (2,)),
    nested=(nested, (2, 3, 4), (4,)),
    over_a_vector=(over_a_vector, (3,)),
    counted=(counted, (2, 3), (2, 3)),
    capped=(capped, (3,)),
    then=(branch(1), (3,), (3,)),
    otherwise=(branch(-1), (3,), (3,)),
)
