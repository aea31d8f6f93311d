"""Operations that rearrange elements, or follow an index."""

import numpy

from tests.programs.draft import EXACT, PICKS
from tests.programs.forms import Form, family


def _call(name, arguments, torch, legacy=None):
    return Form(PICKS, f"np.{name}({arguments})", torch, f"nd.{legacy or name}({arguments})")


@family(
    14,
    *[_call("transpose", "{x}, {axes}", "{x}.permute({axes})")] * 3,
    _call("swapaxes", "{x}, {axis}, {other}", "{x}.transpose({axis}, {other})"),
    _call("expand_dims", "{x}, {axis}", "{x}.unsqueeze({axis})"),
    _call("flip", "{x}, {axis}", "{x}.flip({axis})"),
    _call("tile", "{x}, {times}", "{x}.tile({times})"),
    _call("repeat", "{x}, 2, {axis}", "{x}.repeat_interleave(2, {axis})"),
    Form(PICKS, "np.roll({x}, {shift}, {axis})", "{x}.roll({shift}, {axis})", None),
    Form(PICKS, "np.moveaxis({x}, {axis}, {other})", "{x}.movedim({axis}, {other})", None),
    Form(PICKS, "np.broadcast_to({x}, {wider})", "{x}.expand({wider})", "nd.broadcast_to({x}, {wider})"),
    Form(PICKS, "np.stack([{x}, {y}], {axis})", "torch.stack([{x}, {y}], {axis})", "nd.stack({x}, {y}, axis={axis})"),
    Form(
        PICKS,
        "np.concatenate([{x}, {y}, {x}], {axis})",
        "torch.cat([{x}, {y}, {x}], {axis})",
        "nd.concat({x}, {y}, {x}, dim={axis})",
    ),
)
def rearranged(draft):
    x, rng = draft.pick(lambda x: x.ndim), draft.rng
    return dict(
        x=x,
        y=draft.shaped(*x.shape),
        axes=tuple(rng.sample(range(x.ndim), x.ndim)),
        axis=rng.randrange(-x.ndim, x.ndim),
        other=rng.randrange(x.ndim),
        times=tuple(rng.choices([1, 1, 2], k=x.ndim)),
        shift=rng.randint(-3, 3),
        wider=tuple(rng.randint(1, 3) if length == 1 else length for length in x.shape),
    )


@family(
    4,
    Form(
        PICKS,
        "np.take({x}, range({begin}, {end}), {axis})",
        "{x}.narrow({axis}, {begin}, {end} - {begin})",
        "nd.slice_axis({x}, {axis}, {begin}, {end})",
        "np.split({x}, [{begin}, {end}], {axis})[1]",
    ),
    Form(
        PICKS,
        "np.split({x}, {length}, {axis})[{begin}]",
        "{x}.split(1, {axis})[{begin}]",
        "nd.split({x}, {length}, {axis})[{begin}]",
    ),
    Form(
        PICKS,
        "np.delete({x}, {begin}, {axis})",
        "torch.cat({x}.tensor_split([{begin}, {begin} + 1], {axis})[::2], {axis})",
        None,
    ),
)
def cut(draft):
    x = draft.pick(lambda x: x.size > 1)
    axis = draft.rng.choice([axis for axis, length in enumerate(x.shape) if length > 1])
    begin, end = sorted(draft.rng.sample(range(x.shape[axis] + 1), 2))
    return dict(x=x, axis=axis, begin=begin, end=end, length=x.shape[axis])


@family(
    2,
    Form(PICKS, "np.diagonal({x}, {offset})", "{x}.diagonal({offset})", "nd.diag({x}, {offset})"),
    Form(PICKS, "np.tril({x}, {offset})", "{x}.tril({offset})", None),
    Form(PICKS, "np.rot90({x}, {offset})", "{x}.rot90({offset})", None),
    Form(EXACT, "np.trace({x}, {offset})", "{x}.diagonal({offset}).sum(-1)", None),
    Form(PICKS, "np.pad({x}, 1)", "functional.pad({x}, {ones})", None),
)
def planes(draft):
    x = draft.pick(lambda x: x.ndim > 1 and x.size)
    return dict(x=x, offset=draft.rng.randint(1 - x.shape[0], x.shape[1] - 1), ones=(1, 1) * x.ndim)


def _indexed(draft, x, index, axis):
    """Any value serves as an index, so most are computed, repeat, and lie partly outside the axis."""
    mode, length = draft.rng.choice(["clip", "wrap"]), x.shape[axis]
    inside = f"index({index}).clip(0, {length - 1})" if mode == "clip" else f"(index({index}) % {length})"
    dtype = draft.rng.choice([None, None, "float32", "int32", "int64"])
    given = f"{index}.astype('{dtype}')" if dtype else index
    return dict(x=x, i=given, j=inside, axis=axis, mode=mode, before=":, " * (axis % x.ndim))


@family(
    10,
    Form(
        PICKS,
        "np.take({x}, {j}, {axis})",
        "{x}[{before}{j}]",
        *[f"{each}.take({{x}}, {{i}}, {{axis}}, mode='{{mode}}')" for each in ("nd", "np")],
    ),
)
def taken(draft):
    x = draft.pick(lambda x: x.ndim and any(x.shape))
    axis = draft.rng.choice([axis for axis in range(-x.ndim, x.ndim) if x.shape[axis]])
    small = [each for each in draft.values if each.size <= 8 and each.ndim <= 2]
    return _indexed(draft, x, draft.rng.choice(small) if small else draft.shaped(*draft.shape(1)), axis)


@family(
    3,
    Form(
        PICKS,
        "np.take_along_axis({x}, {j}, {axis})",
        "{x}.gather({axis}, {j})",
        "nd.pick({x}, {i}, {axis}, True, '{mode}')",
        "npx.pick({x}, {i}, {axis}, True, '{mode}')",
    ),
)
def picked(draft):
    x = draft.pick(lambda x: x.ndim and x.size)
    axis = draft.rng.randrange(x.ndim)
    return _indexed(draft, x, draft.shaped(*x.shape[:axis], 1, *x.shape[axis + 1 :]), axis)


@family(
    2,
    Form(
        PICKS,
        "{x}[index({i}).clip(0, {rows} - 1)]",
        "{x}[index({i}).clip(0, {rows} - 1)]",
        "nd.Embedding(nd.minimum({i}, {rows} - 1), {x}, {rows}, {columns})",
        "npx.embedding({i}.clip(None, {rows} - 1), {x}, {rows}, {columns})",
    ),
)
def embedded(draft):
    x = draft.pick(lambda x: x.ndim == 2 and x.size)
    return dict(x=x, i=draft.pick(lambda x: x.ndim < 3), rows=x.shape[0], columns=x.shape[1])


@family(
    3,
    Form(PICKS, "{x}[tuple({i})]", "{x}[tuple({i})]", "nd.gather_nd({x}, {i})", "npx.gather_nd({x}, {i})"),
    Form(
        PICKS,
        "put(np.zeros({shape}), tuple({i}), {y})",
        "torch.cat([{y}, {y}[:1] * 0])[{j}]",
        "nd.scatter_nd({y}, {i}, {shape})",
        None,
    ),
)
def coordinates(draft):
    x = draft.pick(lambda x: x.ndim and x.size)
    used, count = draft.rng.randint(1, x.ndim), draft.rng.randint(1, 5)
    places = numpy.stack([draft.numbers.integers(length, size=count) for length in x.shape[:used]])
    last = numpy.full(x.shape[:used], count)  # PyTorch gives a gradient also to a value that a later one replaced
    last[tuple(places)] = range(count)
    y = draft.shaped(count, *x.shape[used:])
    return dict(x=x, y=y, i=draft.constant(places), j=draft.constant(last), shape=x.shape)


@family(2, Form(PICKS, "{x}[side({c}) > 0]", "{x}[{c} > 0]", None, "{x}[{c} > 0]"))
def masked(draft):
    x = draft.pick(lambda x: x.ndim)
    return dict(x=x, c=draft.shaped(*x.shape[: draft.rng.randint(1, x.ndim)]))
