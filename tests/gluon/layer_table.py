"""Every layer, as source text that both ndgrad and MXNet evaluate, with an input's shape and a reference.

A reference takes the input and the parameters' values.
"""

from ndgrad import nd

SHAPES = {1: (2, 4, 9), 2: (2, 4, 7, 8), 3: (2, 4, 5, 6, 5)}
FLAT, IMAGE = (3, 6), SHAPES[2]


def standardized(x, axes, eps=1e-5):
    centred = x - x.mean(axes, keepdims=True)
    return centred / (centred.square().mean(axes, keepdims=True) + eps).sqrt()


def per_channel(vector):
    return vector.reshape(1, -1, 1, 1)


def batch_norm(x, gamma, beta, mean, variance):
    return (x - mean) / (variance + 1e-5).sqrt() * gamma + beta


def leaky(x, below):
    return nd.where(x > 0, x, below)


ROWS = [
    ("Dense(5)", IMAGE, lambda x, w, b: nd.dot(x.flatten(), w.T) + b),
    ("Dense(5, 'tanh', False, False)", IMAGE, lambda x, w: nd.dot(x, w.T).tanh()),
    ("Dense(5, in_units=6, activation='relu')", FLAT, lambda x, w, b: (nd.dot(x, w.T) + b).relu()),
    ("Dropout(0.5)", FLAT, lambda x: x),
    ("Dropout(0)", FLAT, lambda x: x),
    ("Embedding(3, 5)", FLAT, lambda x, w: nd.take(w, x)),
    ("Flatten()", IMAGE, lambda x: x.reshape(2, -1)),
    ("BatchNorm()", FLAT, batch_norm),
    ("BatchNorm(axis=3, scale=False, center=False)", IMAGE, lambda x, g, *rest: batch_norm(x, 1, *rest)),
    ("BatchNormReLU(in_channels=4)", IMAGE, lambda x, *rest: batch_norm(x, *map(per_channel, rest)).relu()),
    ("InstanceNorm()", IMAGE, lambda x, g, b: standardized(x, (2, 3)) * per_channel(g) + per_channel(b)),
    ("InstanceNorm(axis=3, scale=True)", IMAGE, lambda x, g, b: standardized(x, (1, 2)) * g + b),
    ("InstanceNorm(axis=-1)", IMAGE, lambda x, g, b: standardized(x, (1, 2)) * g + b),
    ("LayerNorm()", IMAGE, lambda x, g, b: standardized(x, 3) * g + b),
    ("LayerNorm(1, 0.1, False)", IMAGE, lambda x, g, b: standardized(x, 1, 0.1) * per_channel(g) + per_channel(b)),
    (
        "GroupNorm(2)",
        IMAGE,
        lambda x, g, b: (standardized(x.reshape(2, 2, 1, -1), 3) * per_channel(g) + per_channel(b)).reshape(IMAGE),
    ),
    ("HybridLambda('tanh')", FLAT, nd.tanh),
    ("HybridLambda(lambda F, x: F.exp(x) + 1)", FLAT, lambda x: x.exp() + 1),
    ("Activation('softrelu')", FLAT, lambda x: x.exp().log1p()),
    ("LeakyReLU(0.1)", FLAT, lambda x: leaky(x, x * 0.1)),
    ("PReLU()", FLAT, lambda x, a: leaky(x, x * a)),
    ("PReLU(in_channels=4)", IMAGE, lambda x, a: leaky(x, x * per_channel(a))),
    ("ELU(0.5)", FLAT, lambda x: leaky(x, x.expm1() * 0.5)),
    ("SELU()", FLAT, lambda x: leaky(x, x.expm1() * 1.67326324) * 1.05070099),
    ("GELU()", FLAT, lambda x: x * (1 + nd.erf(x / 2**0.5)) / 2),
    ("Swish(1.5)", FLAT, lambda x: x / (1 + (x * -1.5).exp())),
    ("ReflectionPad2D(2)", IMAGE, lambda x: nd.pad(x, "reflect", (0, 0, 0, 0, 2, 2, 2, 2))),
    (
        "Conv2D(3, (1, 3), padding=(0, 1), in_channels=4)",
        IMAGE,
        lambda x, w, b: nd.Convolution(x, w, b, (1, 3), pad=(0, 1)),
    ),
]


def windows(n):
    """The rows of the layers with `n` spatial axes."""
    one, two, three, axes = (1,) * n, (2,) * n, (3,) * n, tuple(range(2, n + 2))
    rows = {
        f"Conv{n}D(6, 3, 2, 1, activation='relu')": lambda x, w, b: nd.Convolution(x, w, b, three, two, pad=one).relu(),
        f"Conv{n}D(6, 2, dilation=2, groups=2, use_bias=False)": lambda x, w: nd.Convolution(
            x, w, kernel=two, dilate=two, num_group=2, no_bias=True
        ),
        f"Conv{n}DTranspose(6, 3, 2, 1, 1)": lambda x, w, b: nd.Deconvolution(
            x, w, b, three, two, pad=one, adj=one, no_bias=False
        ),
        f"Conv{n}DTranspose(6, 2, groups=2, use_bias=False, in_channels=4)": lambda x, w: nd.Deconvolution(
            x, w, kernel=two, num_group=2
        ),
        f"MaxPool{n}D()": lambda x: nd.Pooling(x, two, stride=two),
        f"MaxPool{n}D(ceil_mode=True)": lambda x: nd.Pooling(x, two, stride=two, pooling_convention="full"),
        f"AvgPool{n}D(3, 2, 1)": lambda x: nd.Pooling(x, three, "avg", stride=two, pad=one),
        f"AvgPool{n}D(3, 1, 1, count_include_pad=False)": lambda x: nd.Pooling(
            x, three, "avg", pad=one, count_include_pad=False
        ),
        f"GlobalMaxPool{n}D()": lambda x: x.max(axes, keepdims=True),
        f"GlobalAvgPool{n}D()": lambda x: x.mean(axes, keepdims=True),
    }
    return [(source, SHAPES[n], reference) for source, reference in rows.items()]


ROWS += [row for n in SHAPES for row in windows(n)]
