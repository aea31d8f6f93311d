"""Changes to a symbol's JSON that leave it JSON. Changed bytes alone would seldom get past the parser."""

import copy
import json

NUMBERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 7, 33, 10**5, 10**7, 2**31, 2**40, 2**63 - 1, 2**64, 10**400]
TEXTS = ["", "None", "True", "nan", "inf", "-inf", "1e300", "1e-300", "0.5", "()", "[[1]]", "(None,)", "\ud800", "\0"]
VALUES = [None, True, 0.5, "", [], {}, [[]], *NUMBERS]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _text(old, random):
    parts = old.strip("()[],").split(",")
    kind, number = random.randrange(5), str(random.choice(NUMBERS))
    if kind == 0:
        return random.choice(TEXTS)
    if kind == 1:
        return number
    at = random.randrange(len(parts))
    parts[at : at + random.randrange(2)] = [number] * (kind != 2)
    return f"({','.join(parts)})"


def changed(data, donor, random):
    """`data` with one value changed, dropped, or taken from `donor`. ValueError or IndexError if it holds none."""
    top = [json.loads(data)]
    places = list(_places(top))
    attrs = [(holder[key], name) for holder, key in places if key == "attrs" for name in _names(holder[key])]
    holder, key = random.choice(attrs if attrs and random.random() < 0.6 else places[1:])
    old, kind = holder[key], random.randrange(10)
    if kind == 0:
        del holder[key]
    elif kind == 1:
        holder[key] = random.choice(VALUES)
    elif kind == 2 and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(old))
    elif kind in (2, 3):
        alike = [each for each, name in _places(json.loads(donor)) if name == key and type(each) is type(holder)]
        other = random.choice(alike)
        name = random.choice(list(other)) if isinstance(other, dict) else key
        holder[name] = other[name]
    else:
        holder[key] = _text(old, random) if isinstance(old, str) else random.choice(NUMBERS[:9])
    return json.dumps(top[0]).encode()


def _names(attrs):
    return [name for name, value in attrs.items() if isinstance(value, str)] if isinstance(attrs, dict) else []
