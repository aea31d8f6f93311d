"""The small operators under `contrib`."""

import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, NUMBERS, Case, Fixed, Op, Raises, normal, spaced, uniform

NAN, INF = np.nan, np.inf


def named(name):
    return f"contrib.{name} _internal._contrib_{name}"


def classified(name):
    cases = [Case([[1, NAN, 6e4], [INF, -INF, 0]], smooth=False), Case([3, 0, -1], dtypes=("int32", "int64", "uint8"))]
    return Op(f"contrib.{name}", getattr(np, name), cases)


def index_copy(old, rows, new):
    result = old.copy()
    for at, row in zip(rows, new, strict=True):
        result[int(at)] = row
    return result


def index_array(data, axes=None):
    return np.moveaxis(np.indices(data.shape), 0, -1)[..., slice(None) if axes is None else list(axes)]


def count_sketch(data, h, s, out_dim, processing_batch_size=32):
    return data @ (np.eye(out_dim)[h.ravel().astype(int)] * s.reshape(-1, 1))


def fft(data, compute_size=128):
    return np.ascontiguousarray(np.fft.fft(data)).view("float64")


def ifft(data, compute_size=128):
    return np.fft.ifft(data[..., ::2] + 1j * data[..., 1::2], norm="forward").real


def transforms(width):
    """A length for each method: one matrix, two factors, a prime, and a small factor of a large prime."""
    cases = [Case(normal(2, 1, 2, 3 * width), compute_size=2), Case(normal(width)), Case(normal(0, 4))]
    return cases + [Case(normal(2, n * width), dtypes=FLOATS[:2]) for n in (135, 131, 262)]


def hawkes(lda, alpha, beta, state, lags, marks, valid_length, max_time):
    """From the definition: sums over all earlier events."""
    likelihoods, memories = [], []
    for base, first, gaps, kinds, count, end in zip(lda, state, lags, marks, valid_length, max_time, strict=True):
        times, hits = np.cumsum(gaps[: int(count)]), np.eye(len(alpha))[kinds[: int(count)].astype(int)]

        def memory(time, seen, first=first, times=times, hits=hits):
            return first * np.exp(-beta * time) + (hits[:seen] * np.exp(-beta * (time - times[:seen, None]))).sum(0)

        logs = sum(np.log((base + alpha * beta * memory(time, at)) @ hits[at]) for at, time in enumerate(times))
        spent = first * -np.expm1(-beta * end) + (hits * -np.expm1(-beta * (end - times[:, None]))).sum(0)
        likelihoods.append(logs - (base * end + alpha * spent).sum())
        memories.append(memory(end, len(times)))
    return [np.array(likelihoods), np.array(memories)]


def process(marks=((0, 1, 1, 0, 1), (1, 1, 0, 0, 0), (0, 0, 0, 0, 0)), lengths=(5, 2, 0)):
    rates = uniform(0.5, 2, 3, 2), uniform(0.1, 0.9, 2), uniform(0.5, 2, 2)
    return *rates, uniform(0, 2, 3, 2), uniform(0.1, 1, 3, 5), Fixed(marks, "int32"), Fixed(lengths), uniform(5, 6, 3)


def zipfian(outputs, true_classes, num_sampled, range_max):
    drawn, of_true, of_drawn = outputs
    expected = np.diff(np.log(np.arange(1, range_max + 2))) / np.log(range_max + 1) * num_sampled
    np.testing.assert_allclose(of_true, expected[true_classes.astype(int)], rtol=1e-12)
    np.testing.assert_allclose(of_drawn, expected[drawn], rtol=1e-12)
    assert drawn.shape == (num_sampled,)
    assert (abs(np.bincount(drawn, minlength=range_max) - expected) < 5 * np.sqrt(expected)).all()


def allclose(a, b, rtol=1e-5, atol=1e-8, equal_nan=True):
    if a.dtype.kind == "i":
        return all(
            abs(x - y) <= atol + rtol * abs(y) for x, y in zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
        )
    return np.allclose(a, b, rtol, atol, equal_nan)


def pair(a, b, **params):
    return Case(a, b, smooth=False, **params)


def large(a, b):
    return Case(Fixed([a], "int64"), Fixed([b], "int64"), rtol=0, dtypes=("int64",))


SKETCH = Fixed([[2, 0, 2, 1]]), np.array([[1.0, -1, -1, 1]])
ROWS = [
    *map(classified, ["isnan", "isinf", "isfinite"]),
    Op(named("allclose"), allclose,
       [
           pair([1, 2], [1, 2]), pair([[1, 2]], [[1, 3]]), pair([1, 2], [1, 4], rtol=0.5),
           pair([1, 4], [1, 2], rtol=0.5),
           pair([1, 2], [1, 3], atol=1.5), pair([NAN], [NAN], dtypes=FLOATS), pair([], []),
           pair([NAN], [NAN], equal_nan=False, dtypes=FLOATS), pair([INF, -INF], [INF, -INF], dtypes=FLOATS),
           pair([1], [INF], dtypes=FLOATS, differs="MXNet finds all numbers close to infinity"),
           large(2**60, 2**60 + 1), large(2**63 - 1, -(2**63)),
       ],
       [Raises("must be equal", [1, 2], [1])], NUMBERS, result_dtype="uint8"),
    Op(named("boolean_mask"), lambda data, index, axis=0: np.compress(index != 0, data, axis),
       [
           Case(spaced(4, 2), Fixed([1, 0, 0.5, -2])),
           Case(spaced(3), Fixed([0, 1, 1], "int32")),
           Case(spaced(2, 3, 2), Fixed([1, 0, 1], "bool"), axis=-2),
           Case(spaced(2, 3), Fixed([0, 0])),
       ],
       [Raises("shape (2,)", normal(2, 3), [1, 0, 1]), Raises("axis 2", normal(2, 3), [1, 0], axis=2)],
       EVERY_DTYPE, in_graphs="no shape"),
    Op(named("index_copy"), index_copy,
       [
           Case(spaced(4, 2, 2), Fixed([3, 0]), spaced(2, 2, 2)),
           Case(spaced(3), Fixed([1], "int64"), spaced(1)),
           Case(spaced(3, 2), Fixed([1, 1], "int32"), spaced(2, 2), only="gradient",
                differs="MXNet gives a gradient to the row that was overwritten"),
       ],
       [
           Raises("3", normal(3, 2), [3], normal(1, 2)),
           Raises("shape (1, 2)", normal(3, 2), [0], normal(1, 3)),
           Raises("a vector", normal(3, 2), [[0]], normal(1, 2)),
       ], NUMBERS),
    Op(named("index_array"), index_array,
       [Case(normal(2, 3, 2), smooth=False), Case(normal(3), smooth=False),
        Case(normal(2, 3), axes=(-1, 0, 0), smooth=False)],
       [Raises("axis 2", normal(2, 3), axes=(2,))], NUMBERS, result_dtype="int64"),
    Op(named("count_sketch"), count_sketch,
       [
           Case(normal(3, 4), *SKETCH, out_dim=3),
           Case(normal(2, 1, 2, 4), Fixed([4, 0, 4, 4], "int32"), normal(4), out_dim=6, processing_batch_size=1),
       ],
       [
           Raises("2", normal(3, 4), *SKETCH, out_dim=2),
           Raises("positive", normal(3, 4), *SKETCH, out_dim=0),
           Raises("shape (1, 5)", normal(3, 5), *SKETCH, out_dim=3),
       ]),
    Op(named("gradientmultiplier"), lambda x, **_: x,
       [Case([1, -2], scalar=-0.5, grad=[-0.5, -0.5]), Case([[3]], grad=[[1]]),
        Case([1], scalar=2, is_int=False, grad=[2])],
       [Raises("floating-point", Fixed([1], "int32"), scalar=0.5)]),
    Op(named("round_ste"), lambda x: np.trunc(x + np.copysign(0.5, x)), [Case([-2.5, 0.5, 1.25], grad=[1, 1, 1])],
       dtypes=NUMBERS),
    Op(named("sign_ste"), np.sign, [Case([-2.5, 0, 1.25], grad=[1, 1, 1])], dtypes=NUMBERS),
    Op(named("quadratic"), lambda x, a=0, b=0, c=0: a * x * x + b * x + c,
       [Case(spaced(2, 3), a=2, b=3, c=1), Case(spaced(5), a=0.5, b=1.5, c=2.75), Case(spaced(2))], dtypes=NUMBERS),
    Op(named("fft"), fft, transforms(1), [Raises("empty", normal(2, 0)), Raises("floating", Fixed([1], "int32"))]),
    Op(named("ifft"), ifft, transforms(2), [Raises("pairs", normal(2, 3))]),
    Op(named("hawkesll"), hawkes,
       [
           Case(*process(), differs="MXNet differentiates only lda, alpha and beta", only="gradient"),
           Case(*process(marks=[[0, -1, 9, 9, 9]] * 3, lengths=[1, 1, 0]), differs="as above", only="gradient"),
       ],
       [
           Raises("2", *process(marks=[[2] * 5] * 3)),
           Raises("6", *process(lengths=[6, 0, 0])),
           Raises("valid_length must have shape (3,)", *process(lengths=[1])),
       ]),
    Op("contrib.rand_zipfian", check=zipfian, result_dtype=["int64", "float64", "float64"], dtypes=("float32",),
       cases=[Case(Fixed([0, 4]), num_sampled=2000, range_max=5),
              Case(Fixed([[0]], "int32"), num_sampled=3, range_max=1)]),
]  # fmt: skip
