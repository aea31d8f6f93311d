"""The operators of `nd.image`, and the border."""

import colorsys

import numpy as np

from tests.optable.spec import NUMBERS, Case, Op, Raises, uniform

IMAGE, BATCH = uniform(1, 9, 4, 6, 3), uniform(1, 9, 2, 3, 2, 3)
LUMA = np.array([0.299, 0.587, 0.114])
LIGHTS = np.array(
    [[-31.47355, -32.21117, -32.36646], [3.447845, -0.021573, -3.330871], [0.460233, -0.934472, 0.482504]]
)
UNCHANGED = dict(differs="MXNet passes the gradient on unchanged", only="gradient")
SIDES = dict(top=1, bot=0, left=8, right=2)
WIDE = ("float32", "float64")
FLAT = Raises("needs an image", IMAGE[0])


def names(name):
    return f"image.{name} _internal._image_{name}"


def bordered(x, top, bot, left, right, type=0, value=0, values=()):
    widths = (top, bot), (left, right)
    if type:
        return np.pad(x, (*widths, (0, 0)), [None, "edge", "symmetric", "wrap", "reflect"][type])
    colour = values or [value] * 3
    return np.dstack([np.pad(x[..., at], widths, constant_values=colour[at]) for at in range(3)])


def bilinear(x, size, keep_ratio=False):
    lengths = [each * size[0] // min(x.shape[-3:-1]) for each in x.shape[-3:-1]] if keep_ratio else size[::-1]
    for axis, new in zip((-3, -2), lengths, strict=True):
        old = x.shape[axis]
        places = (np.arange(new) + 0.5) * old / new - 0.5
        x = np.apply_along_axis(lambda line, at: np.interp(at, range(len(line)), line), axis, x, places)
    return x


def turned(pixel, turns):
    hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
    return colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value)


def grey(x):
    return (x @ LUMA)[..., None]


def adjustment(name, function, **notes):
    """With a range of one point."""
    return Op(
        names(f"random_{name}"),
        lambda x, min_factor, max_factor: function(x, min_factor),
        [Case(each, min_factor=0.25, max_factor=0.25, **notes or UNCHANGED) for each in (IMAGE, BATCH)],
        slack=8,
    )


def flip(name, axis):
    def check(outputs, x):
        same, other = ((outputs[0] == each).all((1, 2, 3)) for each in (x, np.flip(x, axis)))
        assert (same ^ other).all() and 25 < same.sum() < 175

    many = np.tile(np.arange(4.0).reshape(2, 2, 1), (200, 1, 1, 1))
    return Op(names(f"random_flip_{name}"), None, [Case(many, smooth=False)], [FLAT], check=check)


def tinted(outputs, x, alpha_std):
    shift = outputs[0] - x
    assert np.ptp(shift, axis=(0, 1)).max() < 1e-3 and abs(shift).max() > 0


def brightened(outputs, x, **_):
    factors = outputs[0] / x
    assert np.ptp(factors) < 1e-5 and 0.5 <= factors.mean() <= 1.5


ROWS = [
    Op(
        names("to_tensor"),
        lambda x: np.moveaxis(x, -1, -3) / 255,
        [Case(IMAGE, smooth=False), Case(BATCH, smooth=False)],
        [FLAT],
        dtypes=("float32", "uint8"),
        result_dtype="float32",
    ),
    Op(
        names("normalize"),
        lambda x, mean, std: (x - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1)),
        [Case(BATCH, mean=(1.0, 2.0, 3.0), std=(2.0,)), Case(BATCH[0], mean=(0.5,), std=(2.0, 4.0, 0.5))],
        [Raises("mean has 3 values", IMAGE, mean=(1, 2, 3))],
    ),
    Op(
        names("crop"),
        lambda data, x, y, width, height: data[..., y : y + height, x : x + width, :],
        [Case(IMAGE, x=1, y=2, width=3, height=2), Case(BATCH, x=0, y=0, width=2, height=3)],
        [Raises("does not lie inside", IMAGE, x=4, y=0, width=3, height=1)],
    ),
    Op(
        names("resize"),
        bilinear,
        [Case(IMAGE, size=(4, 7)), Case(IMAGE, size=(3,), keep_ratio=True), Case(BATCH, size=(2, 3))],
        [Raises("interp must be", IMAGE, size=2, interp=7), Raises("size must be", IMAGE, size=0)],
        dtypes=WIDE,
    ),
    Op(names("flip_left_right"), lambda x: x[..., ::-1, :], [Case(IMAGE, **UNCHANGED), Case(BATCH)], [FLAT], NUMBERS),
    Op(
        names("flip_top_bottom"), lambda x: x[..., ::-1, :, :], [Case(IMAGE, **UNCHANGED), Case(BATCH)], [FLAT], NUMBERS
    ),
    Op(
        names("adjust_lighting"),
        lambda x, alpha: x + alpha @ LIGHTS,
        [Case(IMAGE, alpha=(-0.01, 0.2, 0.5)), Case(BATCH, alpha=(0.0, 0.0, 1.0))],
        [Raises("alpha must have 3", IMAGE, alpha=(1, 2))],
        dtypes=("float32",),
    ),
    Op(
        "_internal._cvcopyMakeBorder",
        bordered,
        [Case(IMAGE, **SIDES, type=at) for at in range(5)]
        + [Case(IMAGE, **SIDES, value=5), Case(IMAGE, **SIDES, values=(5, 6, 7)), Case(IMAGE[:1, :1], **SIDES, type=4)],
        [
            Raises("type must be", IMAGE, **SIDES, type=5),
            Raises("2 entries", IMAGE, **SIDES, values=(5, 6)),
            Raises("negative", IMAGE, **SIDES | dict(top=-1)),
        ],
        NUMBERS,
    ),
    flip("left_right", -2),
    flip("top_bottom", -3),
    adjustment("brightness", np.multiply),
    adjustment("contrast", lambda x, by: x * by + grey(x).mean((-3, -2), keepdims=True) * (1 - by)),
    adjustment("saturation", lambda x, by: x * by + grey(x) * (1 - by), differs="MXNet's grey is of blue alone"),
    adjustment("hue", lambda x, by: np.apply_along_axis(turned, -1, x, by)),
    Op(
        names("random_brightness"),
        cases=[Case(IMAGE, min_factor=1.5, max_factor=0.5, id="reversed", smooth=False)],
        check=brightened,
        dtypes=WIDE,
    ),
    Op(
        names("random_color_jitter"),
        cases=[Case(IMAGE, brightness=0.5, contrast=0, saturation=0, hue=0, smooth=False)],
        errors=[Raises("must not be negative", IMAGE, brightness=0, contrast=0, saturation=0, hue=-0.1)],
        check=brightened,
        dtypes=WIDE,
    ),
    Op(names("random_lighting"), cases=[Case(IMAGE, alpha_std=1, smooth=False)], check=tinted, dtypes=WIDE),
]
