import numpy as np

from tests.optable.spec import FLOATS, Case, Fixed, Op, Raises, normal

WIDE = ("float32", "float64")


def filled(kernel, stride, dilate, pad):
    rank = len(kernel)
    return np.array(stride or (1,) * rank), np.array(dilate or (1,) * rank), np.array(pad or (0,) * rank)


def under_tap(tap, counts, stride, dilate):
    """The elements of a padded image that one tap of the kernel meets."""
    return (
        ...,
        *[slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in zip(tap, counts, stride, dilate, strict=True)],
    )


def patches(x, kernel, stride=(), dilate=(), pad=()):
    """(batch, channels, taps, *positions)"""
    stride, dilate, pad = filled(kernel, stride, dilate, pad)
    x = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
    counts = (x.shape[2:] - (np.array(kernel) - 1) * dilate - 1) // stride + 1
    return np.stack([x[under_tap(tap, counts, stride, dilate)] for tap in np.ndindex(*kernel)], axis=2)


def overlay(parts, space, kernel, stride=(), dilate=(), pad=()):
    """The transpose of `patches`."""
    stride, dilate, pad = filled(kernel, stride, dilate, pad)
    x = np.zeros((*parts.shape[:2], *(space + 2 * pad)))
    for at, tap in enumerate(np.ndindex(*kernel)):
        x[under_tap(tap, parts.shape[3:], stride, dilate)] += parts[:, :, at]
    return x[(..., *[slice(p, p + n) for p, n in zip(pad, space, strict=True)])]


def in_any_layout(function):
    def reference(x, w, bias=None, layout=None, num_group=1, **params):
        last = layout is not None and layout.endswith("C")
        x, w = (np.moveaxis(each, -1, 1) if last else each for each in (x, w))
        moves = {
            name: params[name]
            for name in ("kernel", "stride", "dilate", "pad", "adj", "target_shape")
            if name in params
        }
        w = w.reshape(*w.shape[:2], np.prod(w.shape[2:]))
        groups = zip(np.split(x, num_group, 1), np.split(w, num_group), strict=True)
        y = np.moveaxis(np.concatenate([function(*each, **moves) for each in groups], 1), 1, -1)
        y = y if bias is None else y + bias
        return y if last else np.moveaxis(y, -1, 1)

    return reference


@in_any_layout
def convolution(x, w, **moves):
    return np.moveaxis(np.tensordot(w, patches(x, **moves), ((1, 2), (1, 2))), 0, 1)


@in_any_layout
def deconvolution(y, w, kernel, stride=(), dilate=(), pad=(), adj=(), target_shape=()):
    steps, gaps, trim = filled(kernel, stride, dilate, pad)
    reach = (np.array(y.shape[2:]) - 1) * steps + (np.array(kernel) - 1) * gaps + 1
    space = reach - 2 * trim + (adj or 0)
    if any(target_shape):
        space, trim = np.array(target_shape), (reach - target_shape + 1) // 2
    return overlay(np.moveaxis(np.tensordot(w, y, (0, 1)), 2, 0), space, kernel, stride, dilate, tuple(trim))


def im2col(x, **moves):
    parts = patches(x, **moves)
    return parts.reshape(len(x), x.shape[1] * parts.shape[2], np.prod(parts.shape[3:]))


def col2im(columns, output_size, **moves):
    shape = patches(np.zeros((1, 1, *output_size)), **moves).shape[2:]
    return overlay(columns.reshape(len(columns), columns.shape[1] // shape[0], *shape), np.array(output_size), **moves)


def layer(x, w, filters, bias=True, kind=Case, **params):
    kernel = w[1:-1] if params.get("layout", "").endswith("C") else w[2:]
    inputs = [normal(*x), normal(*w, key=1), *[normal(filters, key=2)] * bias]
    return kind(*inputs, **dict(kernel=kernel, num_filter=filters, no_bias=not bias) | params)


def refused(text, *args, **params):
    return layer(*args, kind=lambda *inputs, **given: Raises(text, *inputs, **given), **params)


NO_LAYOUT = "has no channel-last layouts on the CPU"
ONLY_2D = "works in two dimensions only"
HINTS = dict(workspace=64, cudnn_tune="off", cudnn_off=True)

ROWS = [
    Op(
        "Convolution",
        convolution,
        [
            layer((2, 3, 5, 4), (2, 3, 3, 2), 2),
            layer((2, 2, 9), (3, 2, 3), 3, stride=(2,), dilate=(2,), pad=(3,), layout="NCW"),
            layer((1, 4, 7, 6), (6, 2, 3, 3), 6, False, stride=(2, 3), pad=(1, 2), num_group=2, **HINTS),
            layer((2, 3, 6, 6), (3, 1, 3, 3), 3, dilate=(2, 1), pad=(1, 1), num_group=3),
            layer((2, 2, 4, 5, 3), (3, 2, 2, 3, 2), 3, stride=(2, 1, 2), pad=(1, 0, 1)),
            layer((2, 3, 4, 3), (5, 3, 1, 1), 5),
            layer((2, 3, 5, 4), (2, 3, 1, 1), 2, stride=(2, 2), pad=(1, 0)),
            layer((2, 5, 4, 4), (6, 3, 2, 2), 6, layout="NHWC", num_group=2, differs=NO_LAYOUT),
            layer((2, 5, 3), (2, 2, 3), 2, layout="NWC", differs=NO_LAYOUT),
            layer((1, 3, 3, 4, 2), (3, 2, 1, 2, 2), 3, layout="NDHWC", differs=NO_LAYOUT),
            layer((2, 37, 35, 33), (14, 37, 3, 3), 14, pad=(1, 1), dtypes=WIDE),
            layer((0, 2, 3, 3), (2, 2, 2, 2), 2, id="empty"),
            layer((2, 0, 3, 3), (2, 0, 2, 2), 2, id="empty-sum"),
        ],
        [
            refused("exceeds", (1, 2, 2, 2), (3, 2, 3, 3), 3),
            refused("weight must have shape (3, 2, 3, 3)", (1, 2, 5, 5), (3, 4, 3, 3), 3),
            refused("weight must have shape (3, 2, 2, 2)", (1, 2, 5, 5), (3, 2, 3, 3), 3, kernel=(2, 2)),
            refused("4 dimensions", (2, 5, 5), (3, 2, 3, 3), 3),
            refused("stride must be 2", (1, 2, 5, 5), (3, 2, 3, 3), 3, stride=(2,)),
            refused("dilate must be", (1, 2, 5), (3, 2, 3), 3, dilate=(0,)),
            refused("pad must be", (1, 2, 5), (3, 2, 3), 3, pad=(2**62,)),
            refused("kernel must have", (1, 2, 5), (3, 2, 3), 3, kernel=()),
            refused("must divide", (1, 2, 5), (3, 1, 3), 3, num_group=2),
            refused("positive", (1, 2, 5), (3, 2, 3), 3, num_group=0),
            refused("layout NCHW", (1, 2, 5), (3, 2, 3), 3, layout="NCHW"),
            refused("needs a bias", (1, 2, 5), (3, 2, 3), 3, False, no_bias=False),
            Raises("int32", Fixed([[[1]]], "int32"), Fixed([[[1]]], "int32"), kernel=1, num_filter=1, no_bias=True),
        ],
        slack=2,
    ),
    Op(
        "Deconvolution",
        deconvolution,
        [
            layer((2, 3, 3, 4), (3, 2, 3, 2), 2, False),
            layer((2, 2, 5), (2, 3, 3), 3, stride=(3,), pad=(1,), adj=(2,), **HINTS),
            layer((1, 4, 3, 3), (4, 3, 3, 2), 6, stride=(2, 3), pad=(1, 0), adj=(1, 1), num_group=2),
            layer((1, 2, 3, 3), (2, 3, 2, 2), 3, stride=(2, 2), dilate=(3, 2), differs="wrong values", only="float64"),
            layer(
                (1, 2, 3, 4),
                (2, 2, 3, 3),
                2,
                stride=(2, 2),
                pad=(2, 2),
                target_shape=(6, 7),
                differs="fails in float32",
            ),
            layer((1, 2, 3, 4), (2, 2, 3, 3), 2, pad=(1, 1), target_shape=(0, 0)),
            layer((2, 2, 2, 3, 2), (2, 3, 2, 1, 3), 3, stride=(2, 2, 1), pad=(0, 0, 1)),
            layer((2, 3, 2, 4), (4, 2, 3, 5), 5, stride=(2, 1), layout="NHWC", differs=NO_LAYOUT),
            layer((3, 19, 17, 18), (19, 9, 4, 4), 9, stride=(2, 2), pad=(1, 1), dtypes=WIDE),
            layer((0, 2, 3), (2, 3, 2), 3, id="empty"),
        ],
        [
            refused("less than stride", (1, 2, 5), (2, 3, 3), 3, stride=(2,), adj=(2,)),
            refused("exceeds", (1, 2, 5), (2, 3, 3), 3, stride=(2,), target_shape=(12,)),
            refused("no result", (1, 2, 2), (2, 3, 3), 3, pad=(3,)),
            refused("weight must have shape (2, 3, 3)", (1, 2, 5), (3, 2, 3), 3),
            refused("no_bias is True", (1, 2, 5), (2, 3, 3), 3, no_bias=True),
        ],
        slack=2,
    ),
    Op(
        "im2col",
        im2col,
        [
            Case(normal(2, 3, 4, 5), kernel=(2, 3)),
            Case(normal(1, 2, 6, 5), kernel=(3, 2), stride=(2, 1), dilate=(1, 3), pad=(1, 2)),
            Case(normal(2, 2, 5), kernel=(2,), pad=(1,), dtypes=(*FLOATS, "int32"), differs=ONLY_2D),
            Case(normal(1, 2, 3, 4, 3), kernel=(2, 2, 2), stride=(1, 2, 1), differs=ONLY_2D),
            Case(normal(0, 2, 3, 3), kernel=(2, 2), id="empty"),
        ],
        [Raises("exceeds", normal(1, 1, 2, 2), kernel=(3, 3)), Raises("4 dimensions", normal(3, 3), kernel=(2, 2))],
    ),
    Op(
        "col2im",
        col2im,
        [
            Case(normal(2, 12, 9), output_size=(4, 5), kernel=(2, 3)),
            Case(normal(1, 12, 18), output_size=(6, 5), kernel=(3, 2), stride=(2, 1), dilate=(1, 3), pad=(1, 2)),
            Case(normal(2, 4, 6), output_size=(5,), kernel=(2,), pad=(1,), differs=ONLY_2D),
            Case(normal(1, 8, 8), output_size=(3, 4, 3), kernel=(2, 2, 2), stride=(1, 2, 1), differs=ONLY_2D),
            Case(normal(0, 4, 4), output_size=(3, 3), kernel=(2, 2), id="empty"),
        ],
        [
            Raises("(batch, channels * 4, 4)", normal(1, 4, 5), output_size=(3, 3), kernel=(2, 2)),
            Raises("output_size", normal(1, 4, 4), output_size=(3,), kernel=(2, 2)),
        ],
    ),
]
