"""Keys, views and writes in place.

Only the eager text shares memory. In the others, a write makes a new array for each name that sees it. Whether ndgrad
must differentiate a write or refuse it follows from the table in docs/autograd.md, and the other outcome is a failure.
"""

import numpy

from tests.programs.draft import EXACT, FLAT, PICKS
from tests.programs.forms import operation
from tests.programs.program import Step
from tests.programs.reference import Unfit


def _item(draft, length, picks):
    """The text of a key for one axis, and its value."""
    rng = draft.rng
    kind = rng.choice(["all", "slice", "slice", *["int", "int", *["list", "computed"] * bool(picks)] * bool(length)])
    if kind == "all":
        return ":", slice(None)
    if kind == "slice":
        ends = [rng.choice([None, rng.randint(-length, length)]) for _ in range(2)]
        span = slice(*ends, rng.choice([None, None, None, 2, -1]))
        return ":".join("" if each is None else str(each) for each in (*ends, span.step)), span
    small = [each for each in draft.values if each.shape == (picks,)]
    if kind == "computed" and small:
        index = rng.choice(small)
        places = draft.namespace["index"](draft.namespace[index.name]).clip(-length, length - 1)
        # The products say that the results of a comparison are meant as positions.
        return f"{draft.interface}.clip({index} * 2 * 0.5, {-length}, {length - 1})", places
    places = rng.randrange(-length, length) if kind == "int" else [rng.randrange(-length, length) for _ in range(picks)]
    return str(places), places


def _key(draft, x):
    """Its text, its value, and whether it is without index arrays."""
    rng = draft.rng
    count, picks = rng.randint(min(1, x.ndim), x.ndim), rng.choice([0, 0, 1, 2, 3, 4])
    if count and rng.random() < 0.8:
        items = [_item(draft, length, picks) for length in x.shape[:count]]
    else:
        items = [("...", ...), *[_item(draft, length, picks) for length in x.shape[x.ndim - count :]]]
    if rng.random() < 0.1:
        items.insert(rng.randint(0, len(items)), ("None", None))
    texts, key = zip(*items, strict=True)
    return ", ".join(texts), key, not any(isinstance(each, list | numpy.ndarray) for each in key)


def _numbered(x):
    return numpy.arange(x.size).reshape(x.shape)


def _selection(draft, sources, places):
    """Graph, NumPy and PyTorch text for the elements at `places` in the flat `sources`, end to end."""
    index, flat = draft.constant(places), ", ".join(f"{each}.reshape(-1)" for each in sources)
    text = f"np.take(np.concatenate([{flat}]), {index})"
    graph = text if draft.interface == "np" else f"nd.take(nd.concat({flat}, dim=0), {index})"
    return graph, text, f"torch.cat([{flat}])[{index}]"


def _make_view(result, x, places):
    result.places, result.memory = numpy.reshape(places, result.shape), x.memory


@operation(12)
def subscript(draft):
    x = draft.pick(lambda x: x.size or draft.interface == "np")
    text, key, basic = _key(draft, x)
    places = numpy.asarray(_numbered(x)[key])
    graph, reference, torch = _selection(draft, [x], numpy.atleast_1d(places) if draft.interface == "nd" else places)
    if draft.interface == "np":
        graph = f"{x}[{text}]"
    elif key and all(isinstance(each, int | slice) for each in key) and places.size:
        graph = f"{x}[{text}] if traced else {graph}"
    is_view = basic and (numpy.diff(places.ravel()) == 1).all()
    result = draft.add(Step("view" if is_view else "subscript", f"{x}[{text}]", graph, reference, torch), PICKS, [x])
    if is_view:
        _make_view(result, x, x.places[key])
    elif basic and draft.interface == "np":
        draft.copied_slices.add(result.memory)


@operation(6)
def reshape(draft):
    x = draft.pick(lambda x: x.size)
    shape, rest = [1] * draft.rng.randint(1, 4), x.size
    for factor in 2, 2, 2, 3, 3, 5, None:
        if factor is None or rest % factor == 0:
            shape[draft.rng.randrange(len(shape))] *= factor or rest
            rest //= factor or rest
    text = f"{x}.reshape({tuple(shape)})"
    eager = text if draft.interface == "nd" else text.replace("reshape", "reshape_view")
    _make_view(draft.add(Step("view", eager, text, text, text), PICKS, [x]), x, x.places)


@operation(2)
def detach(draft):
    x = draft.pick()
    _make_view(draft.add(Step("view", f"{x}.detach()", *[f"held({x})"] * 3), FLAT, [x]), x, x.places)


@operation(2)
def drop_view(draft):
    x = draft.pick(lambda x: x.memory != x.name)
    draft.values.remove(x)
    draft.steps.append(Step("del", f"del {x}", "", "", ""))


def _target(draft):
    choice = draft.rng.random()
    if choice < 0.35:
        return draft.new_input(draft.rng.choice([draft.shape(), draft.pick().shape]), plain=True)
    if choice < 0.7:
        return draft.pick(lambda x: x.assigned or not x.live)
    return draft.pick((lambda x: x.memory != x.name) if choice < 0.9 else None)


def _assignment(draft, target):
    """The statement, its source, the key's places in the target, and whether it replaces the target whole."""
    text, key, basic = _key(draft, target) if draft.rng.random() < 0.85 else ("...", ..., True)
    places = numpy.asarray(_numbered(target)[key])
    if basic and places.size == target.size and text != "...":
        raise Unfit
    source = draft.thin(places.shape or (1,) * (draft.interface == "nd"))
    return f"{target}[{text}] = {source}", source, places, text == "..."


@operation(16)
def write(draft):
    rng, target = draft.rng, _target(draft)
    if target.memory in draft.copied_slices:  # it refuses writes for as long as its source exists
        raise Unfit
    form = rng.choice(["assign"] * 7 + ["out", "copyto", "+", "*"])
    if form == "assign":
        statement, source, places, whole = _assignment(draft, target)
    else:
        source, places, whole = draft.shaped(*target.shape), _numbered(target), form not in "+*"
        statement = dict(out=f"{draft.interface}.negative({source}, out={target})", copyto=f"{source}.copyto({target})")
        statement = statement.get(form, f"{target} {form}= {source}")
    sharing = [each for each in draft.values if each.memory == target.memory]
    paused = rng.random() < 0.15
    recorded = not paused and (target.live or source.live)
    if recorded and ((target.live and not target.assigned) or len(sharing) > 1 or form in "+*"):
        label = "write refused, with views" if len(sharing) > 1 else "write refused"
        draft.steps.append(Step(label, f"with refused(): {statement}", "", "", ""))
        return

    if recorded and not target.size:  # the other dialects could not give it the history of `source`
        raise Unfit
    new = {"out": f"-{source}", "+": f"{target} + {source}", "*": f"{target} * {source}"}.get(form, source.name)
    draft.namespace["new"] = draft.evaluate(new, EXACT if form in "+*" else PICKS, [target, source])
    origins = numpy.full(max(each.places.max(initial=-1) for each in sharing) + 1, -1)
    origins[target.places.ravel()[places]] = _numbered(source).reshape(source.shape if places.ndim else ())
    updates_variable = draft.requests.get(target.memory, "null") != "null"
    lines = [[f"new = {new}" if recorded else f"new = held({new})"] for _ in range(3)]
    for each in sharing:
        if each.size and (places.size or recorded):
            origin = origins[each.places]
            texts = _selection(draft, [each, "new"], numpy.where(origin < 0, _numbered(each), each.size + origin))
            draft.namespace[each.name] = numpy.asarray(eval(texts[1], draft.namespace))
            # A variable that is updated stays one. Any other element that is overwritten becomes a constant.
            pattern = "{0} - held({0}) + held({1})" if updates_variable else "{1}"
            for dialect, text in zip(lines, texts, strict=True):
                dialect.append(f"{each} = {pattern.format(each, text)}")
    if recorded:
        target.live = target.assigned = source.live or not whole
    elif (whole or form in "+*") and not updates_variable and target.size == draft.namespace[target.memory].size:
        for each in sharing:
            each.live = each.assigned = False
    label = "write differentiated" if recorded else "write unrecorded" + ", with views" * (len(sharing) > 1)
    eager = f"with autograd.pause(): {statement}" if paused else statement
    draft.steps.append(Step(label, eager, *map("\n".join, lines)))
    draft.values.append(draft.values.pop(draft.values.index(rng.choice(sharing))))  # the next step will likely read it
