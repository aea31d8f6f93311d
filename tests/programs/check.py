"""Runs a program in each way, and compares the results."""

import collections
import functools

import numpy

import ndgrad as mx
from tests.programs import scripts
from tests.programs.generate import generate
from tests.programs.reference import Reference

TOLERANCE = 1e-9  # between two float64 results, relative to the largest element or to 1
# For first and second derivatives: what a finite difference may miss by, and the doubt at which it is not used.
SLOPE_TOLERANCE, MOST_DOUBT = (1e-8, 1e-6), (1e-5, 1e-4)
COARSE = 1e-2  # for a gradient that passed through float16
_COUNTED = "write", "view", "unused", "mode", "alias", "float16"


class Mismatch(AssertionError):
    def __init__(self, mode, reason):
        super().__init__(reason)
        self.mode = mode


@functools.cache
def _imports(prelude):
    namespace = {}
    exec(prelude, namespace)
    return namespace


def _run(program, mode):
    """The outputs of each forward pass, and the gradients of each backward pass by itself."""
    namespace = _imports(scripts.prelude(mode)) | scripts.data(program)
    try:
        exec(scripts.script(program, mode), namespace)
        outputs, buffers = namespace["outputs"], namespace["gradients"]
    except Exception as error:
        raise Mismatch(mode, f"raises {error!r}") from error
    finally:
        mx.npx.reset_np()
        namespace.clear()
    adds = [mode != "torch" and program.requests[name] == "add" for name in program.variables]
    earlier = [[scripts.DIRTY] * len(adds), *buffers]
    return outputs, [
        [new - old if add else new for new, old, add in zip(after, before, adds, strict=True)]
        for after, before in zip(buffers, earlier, strict=False)
    ]


def _compare(mode, what, names, got, other, wanted, coarse=()):
    for name, mine, theirs in zip(names, got, wanted, strict=True):
        limit = (COARSE if name in coarse else TOLERANCE) * abs(theirs).max(initial=1)
        if (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype) or not (abs(mine - theirs) <= limit).all():
            raise Mismatch(mode, f"gives {what} {name} as\n{mine!r}\nbut {other} gives\n{theirs!r}")


def _compare_differences(program, reference, gradients):
    """Along a random direction for each variable, which any wrong element changes. False if one is too unsure."""
    second, sure, numbers = program.directions is not None, True, numpy.random.default_rng([program.seed, 1])
    for at, name in enumerate(program.variables):
        shape, tolerance = program.inputs[name].shape, COARSE if name in program.coarse else SLOPE_TOLERANCE[second]
        direction = numbers.uniform(0.25, 1, shape) * numbers.choice([-1, 1], shape)
        for count, (slope, doubt) in enumerate(zip(*reference.slopes(name, direction), strict=True)):
            terms = gradients[count][at] * direction
            scale = 1 + abs(terms).sum()
            if not doubt <= MOST_DOUBT[second] * scale:  # NaN too, if a step overflowed
                sure = False
            elif not abs(terms.sum() - slope) <= (limit := tolerance * scale):
                # A product of many zeros is all truncation error, which a smaller step removes.
                if abs(terms.sum() - reference.slopes(name, direction, 8)[0][count]) <= limit:
                    continue
                found = f"{terms.sum()} for {name} in pass {count}, along\n{direction!r}"
                raise Mismatch("eager", f"gives a slope of {found}\nbut finite differences give {slope}")
    return sure


def compare(program, modes):
    """Every mode's outputs with NumPy's, eager gradients with finite differences, and other gradients with those."""
    reference, order = Reference(program), "first order" if program.directions is None else "second order"
    counts = collections.Counter(["programs", f"programs in {program.interface}", f"programs of {order}"])
    for mode in "eager", *modes:
        if mode == "bound" and program.directions is not None:
            counts["not bound, since an executor has no second order"] += 1
            continue
        outputs, gradients = _run(program, mode)
        for each in outputs:
            _compare(mode, "the output", program.outputs, each, "NumPy", reference.outputs)
        if mode == "eager":
            wanted, sure = gradients, _compare_differences(program, reference, gradients)
            counts["eager against finite differences" if sure else "finite differences partly too unsure"] += 1
            continue
        for count, (got, theirs) in enumerate(zip(gradients, wanted, strict=True)):
            what = f"in pass {count} the gradient of"
            _compare(mode, what, program.variables, got, "eager code", theirs, program.coarse)
        counts[f"{mode} against eager"] += 1
    counts.update(step.label for step in program.steps if step.label.startswith(_COUNTED))
    counts["programs that carry a freed value"] += program.carries
    counts["backward passes"] += len(wanted)
    counts["programs with an empty output"] += not all(each.size for each in reference.outputs)
    counts["programs whose gradients are all zero"] += not any(each.any() for each in wanted[0])
    return counts


def check(seed, modes):
    """Counts of what was compared. A failure gives the shortest start of the program that fails, as a script."""
    whole = generate(seed)
    try:
        return compare(whole, modes)
    except Mismatch:
        for length in range(1, len(whole.steps) + 1):
            program = generate(seed, length)
            try:
                compare(program, modes)
            except Mismatch as error:
                reason = f"Seed {seed}, {error.mode}: {error}".replace("\n", "\n# ")
                source = scripts.runnable(program, error.mode, mx.current_context())
                raise AssertionError(f"\n# {reason}\n{source}") from error.__cause__
        raise
