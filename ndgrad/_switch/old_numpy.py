"""Names that NumPy has dropped. MXNet ran only beside a NumPy that had them, so its programs and libraries use them."""

import numpy

_BUILT_IN = dict(complex=complex, float=float, int=int, object=object, str=str, unicode=str, bool=bool)
_RENAMED = """Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan bool8=bool_ float_=float64 complex_=complex128
string_=bytes_ unicode_=str_ alltrue=all sometrue=any product=prod cumproduct=cumprod round_=round row_stack=vstack
trapz=trapezoid mat=asmatrix"""


def restore() -> None:
    """They are answered only where NumPy lacks them, so `dir(numpy)` and what it has stay as they are."""
    own = vars(numpy)["__getattr__"]
    if own.__module__ == __name__:
        return
    pairs = (each.split("=") for each in _RENAMED.split())
    dropped = {old: getattr(numpy, new) for old, new in pairs if hasattr(numpy, new)} | _BUILT_IN
    dropped |= dict(NINF=-numpy.inf, asscalar=lambda a: a.item())

    def lookup(name: str) -> object:
        return dropped[name] if name in dropped else own(name)

    vars(numpy)["__getattr__"] = lookup
