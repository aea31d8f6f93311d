"""Functions that pad, edit, difference or taper along an axis."""

from typing import Any

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._graph.spellings.statistics import floats_of
from ndgrad._ops.arguments import parsed
from ndgrad._ops.np.stored import INPUT, Values

for _name in "hanning", "hamming", "blackman":
    alike(f"_npi_{_name}", f"np.{_name}", "", "M dtype")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


# Padding. MXNet's node holds the options of all its modes, so a default may be stated or not.


def _pad(states_default: bool) -> None:
    def write(p: Any) -> Values | None:
        has_pairs = isinstance(p.pad_width, tuple) and all(type(x) is tuple and len(x) == 2 for x in p.pad_width)
        if not has_pairs or p.reflect_type == "odd" or not (p.constant_values is None or _is_number(p.constant_values)):
            return None
        value, mirror = dict(constant_value=p.constant_values or 0), dict(reflect_type="even")
        options: Values = dict(constant=value, reflect=mirror, symmetric=mirror, edge={}, maximum={}, minimum={})
        return dict(mode=p.mode, pad_width=p.pad_width, **options[p.mode]) if p.mode in options else None

    def read(pad_width: Any, mode: str = "constant", constant_value: float = 0, reflect_type: str = "even") -> Values:
        values = dict(x=INPUT, pad_width=pad_width, mode=mode)
        if mode == "constant" and (states_default or constant_value):
            values["constant_values"] = constant_value
        if mode in ("reflect", "symmetric") and (states_default or reflect_type != "even"):
            values["reflect_type"] = reflect_type
        return values

    spell("_npi_pad", "np.pad", write, read)


_pad(True)
_pad(False)

# Differences.

alike("_npi_diff", "np.diff", "a", "n axis")
_ENDS = "to_begin", "to_end"


def _write_ediff1d(p: Any) -> Values | None:
    attrs: Values = {}
    for name in _ENDS:
        end = getattr(p, name)
        if not (end is None or end is INPUT or _is_number(end)):
            return None
        attrs |= {f"{name}_arr_given": end is INPUT, f"{name}_scalar": None if end is INPUT else end}
    return attrs


def _read_ediff1d(**attrs: Any) -> Values:
    ends = {name: (attrs.pop(f"{name}_arr_given", False), attrs.pop(f"{name}_scalar", None)) for name in _ENDS}
    return attrs | dict(ary=INPUT) | {name: INPUT if is_input else number for name, (is_input, number) in ends.items()}


spell("_npi_ediff1d", "np.ediff1d", _write_ediff1d, _read_ediff1d, "ary to_begin to_end")


def _gradient_outputs(p: Any) -> int | list[str]:
    spacings = len(getattr(p, "varargs", ()))
    if p.axis is None and spacings < 2:
        raise TypeError("needs an axis in a graph, which does not know how many the input has")
    count = spacings if p.axis is None else len(p.axis)
    return ["output"] if count == 1 else count


def _gradient_dtypes(p: Any, given: list[Any]) -> list[Any]:
    return floats_of("f")(p, given) * (len(p.varargs) if p.axis is None else len(p.axis))


describe("np.gradient", outputs=_gradient_outputs, result_dtypes=_gradient_dtypes)
describe("np.interp", result_dtypes=floats_of("x xp fp"))
describe("np.trapezoid", result_dtypes=floats_of("y x"))

# Inserting and deleting.


def _write_obj(obj: Any) -> Values | None:
    if isinstance(obj, str):
        start, stop, step = parsed(obj.removeprefix("slice"))
        return dict(start=start, stop=stop, step=step)
    return {} if obj is INPUT else dict(int_ind=obj) if type(obj) is int else None


def _read_obj(start: Any = None, stop: Any = None, step: Any = None, int_ind: Any = None) -> Any:
    return slice(start, stop, step) if step is not None else INPUT if int_ind is None else int_ind


spell(
    "_npi_delete",
    "np.delete",
    lambda p: None if (obj := _write_obj(p.obj)) is None else dict(axis=p.axis, **obj),
    lambda axis=None, **obj: dict(arr=INPUT, obj=_read_obj(**obj), axis=axis),
)


def _insert(stored_as: str, kind: type) -> None:
    def write(p: Any) -> Values | None:
        obj = _write_obj(p.obj)
        if obj is None or type(p.obj) is not kind or not (p.values is INPUT or _is_number(p.values)):
            return None
        return obj | dict(axis=p.axis) | ({} if p.values is INPUT else dict(val=p.values))

    def read(axis: int | None = None, val: float | None = None, **obj: Any) -> Values:
        return dict(arr=INPUT, obj=_read_obj(**obj), values=INPUT if val is None else val, axis=axis)

    spell(stored_as, "np.insert", write, read, "arr values obj")


_insert("_npi_insert_scalar", int)
_insert("_npi_insert_slice", str)
_insert("_npi_insert_tensor", type(INPUT))
