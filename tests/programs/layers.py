"""The operators of networks."""

from tests.programs.draft import EXACT, PICKS, ROUNDS
from tests.programs.forms import Form, family


def _layer(kind, numpy, torch, names, arguments):
    legacy, extension = names.split()
    return Form(kind, numpy, torch, f"nd.{legacy}({arguments})", f"npx.{extension}({arguments})")


@family(
    2,
    _layer(
        EXACT,
        "{x} @ {weight}.T + {bias}",
        "functional.linear({x}, {weight}, {bias})",
        "FullyConnected fully_connected",
        "{x}, {weight}, {bias}, {units}, no_bias=False, flatten=False",
    ),
)
def dense(draft):
    x, units = draft.pick(lambda x: x.ndim > 1 and x.shape[-1]), draft.rng.choice([1, 2, 3, 17])
    return dict(x=x, weight=draft.shaped(units, x.shape[-1]), bias=draft.shaped(units), units=units)


@family(
    2,
    _layer(
        ROUNDS,
        "np.moveaxis(standard(np.moveaxis({x}, {axis}, -1), -1, 0.5) * {gamma} + {beta}, -1, {axis})",
        "functional.layer_norm({x}.movedim({axis}, -1), {gamma}.shape, {gamma}, {beta}, 0.5).movedim(-1, {axis})",
        "LayerNorm layer_norm",
        "{x}, {gamma}, {beta}, {axis}, 0.5",
    ),
)
def normalized(draft):
    x = draft.pick(lambda x: x.ndim and x.size)
    axis = draft.rng.randrange(x.ndim)
    return dict(x=x, axis=axis, gamma=draft.shaped(x.shape[axis]), beta=draft.shaped(x.shape[axis]))


def _image(draft):
    shape = draft.rng.randint(1, 2), draft.rng.randint(1, 3), draft.rng.randint(2, 4), draft.rng.randint(2, 5)
    x = draft.pick(lambda x: x.ndim == 4 and x.size and min(x.shape[2:]) > 1, shape)
    return dict(x=x, stride=draft.rng.randint(1, 2), pad=draft.rng.randint(0, 1))


@family(
    1,
    _layer(
        EXACT,
        "np.einsum('nchwij,fcij->nfhw', windows({x}, 2, {stride}, {pad}), {weight}) + {bias}[:, None, None]",
        "functional.conv2d({x}, {weight}, {bias}, {stride}, {pad})",
        "Convolution convolution",
        "{x}, {weight}, {bias}, kernel=(2, 2), stride=({stride},) * 2, pad=({pad},) * 2, num_filter={filters}",
    ),
)
def convolved(draft):
    fields, filters = _image(draft), draft.rng.randint(1, 3)
    weight = draft.shaped(filters, fields["x"].shape[1], 2, 2)
    return fields | dict(weight=weight, bias=draft.shaped(filters), filters=filters)


@family(
    2,
    _layer(
        PICKS,
        "first_largest((lambda w: w.reshape(*w.shape[:4], 4))(windows({x}, 2, {stride})))",
        "functional.max_pool2d({x}, 2, {stride})",
        "Pooling pooling",
        "{x}, (2, 2), 'max', stride=({stride},) * 2",
    ),
    _layer(
        EXACT,
        "windows({x}, 2, {stride}, {pad}).mean((4, 5))",
        "functional.avg_pool2d({x}, 2, {stride}, {pad})",
        "Pooling pooling",
        "{x}, (2, 2), 'avg', stride=({stride},) * 2, pad=({pad},) * 2",
    ),
    Form(
        PICKS,
        "np.pad({x}, [(0, 0), (0, 0), (1, {pad}), ({pad}, 1)], 'reflect')",
        "functional.pad({x}, ({pad}, 1, 1, {pad}), 'reflect')",
        "nd.pad({x}, 'reflect', (0, 0, 0, 0, 1, {pad}, {pad}, 1))",
    ),
    Form(
        PICKS,
        "{x}.repeat(2, 2).repeat(2, 3)",
        "functional.interpolate({x}, scale_factor=2)",
        "nd.UpSampling({x}, scale=2, sample_type='nearest')",
        None,
    ),
)
def images(draft):
    return _image(draft)
