"""What MXNet stored of an optimizer and its states, as they are kept here."""

from collections.abc import Mapping
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._formats import mxnet_pickle
from ndgrad._formats.mxnet_pickle import Instance, Named
from ndgrad.optimizer._precision import map_arrays
from ndgrad.optimizer._snapshot import Writer

Keys = Mapping[Any, Any]  # the index that a weight has here, by the key that it has in MXNet
_PER_WEIGHT = "_index_update_count", "_last_rates", "_sums"
_FROM_THE_PROGRAM = "aggregate_num", "param_dict", "sym_info"


def _is_built_in(optimizer: Any) -> bool:
    return all(getattr(optimizer, name).__module__.startswith("ndgrad.") for name in ("update", "create_state"))


def _is_a(optimizer: Any, name: str) -> bool:
    return any(each.__name__ == name and each.__module__.startswith("ndgrad.") for each in type(optimizer).__mro__)


def tops(counts: Mapping[Any, int], num_update: int) -> dict[str, Any]:
    return dict(_top_count=max(counts.values(), default=0), _top_update=num_update)


def attributes_from_mxnet(optimizer: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """For `optimizer`, from those that its class has in MXNet."""
    own = {name: each for name, each in saved.items() if name not in ("_all_index_update_counts", "allow_np_array")}
    if _is_built_in(optimizer):  # here they step all their weights together anyway
        own.pop("aggregate_num", None)
    if _is_a(optimizer, "LARS"):
        own["_last_rates"] = dict.fromkeys(own["_index_update_count"], own["cur_lr"])
    if _is_a(optimizer, "LBSGD"):
        sums = own.pop("cumgrads").items()
        own["_sums"] = {key: each["cum_grad"] for key, each in sums if each["num_cums"] % own["batch_scale"]}
        offset = own["begin_num_update"] - own["init_updates"]  # here each gradient counts, also one that only adds up
        own["_index_update_count"] = {key: each["num_cums"] + offset for key, each in sums}
    return own | tops(own["_index_update_count"], own["num_update"])


def states_from_mxnet(optimizer: Any, saved: Mapping[Any, Any]) -> dict[Any, Any]:
    if not _is_built_in(optimizer):
        return dict(saved)
    if _is_a(optimizer, "LBSGD"):  # the one class with its master copy on the other side
        saved = {key: each[::-1] if isinstance(each, tuple) else each for key, each in saved.items()}
    return map_arrays(as_dense, dict(saved))


def renumbered(values: Mapping[Any, Any], keys: Keys | None) -> dict[Any, Any]:
    if keys is None:
        return dict(values)
    if unknown := [key for key in values if key not in keys]:
        raise ValueError(f"these are the states of other parameters: there is no parameter {unknown[0]!r}")
    return {keys[key]: each for key, each in reversed([*values.items()])}  # the first of several copies stays


def with_new_keys(attributes: dict[str, Any], keys: Keys | None) -> dict[str, Any]:
    return attributes | {name: renumbered(attributes[name], keys) for name in _PER_WEIGHT if name in attributes}


def _keys_of_copies(saved: Mapping[Any, Any], trained: Mapping[int, Shape]) -> Keys | None:
    """A module that steps on each of its contexts numbers the copies of a weight in a row."""
    copies = len(saved) // max(len(trained), 1)
    keys = {index * copies + copy: index for index in trained for copy in range(copies)}
    return keys if copies > 1 and keys.keys() == saved.keys() else None


def _check_shape(index: Any, state: Any, shape: Shape) -> None:
    def check(array: NDArray) -> NDArray:
        if array.shape not in (shape, (*shape[:1], 1)):  # the second is GroupAdaGrad's
            raise ValueError(f"parameter {index} has shape {shape}, but its state was saved for {array.shape}")
        return array

    if min(shape, default=0) > 0:
        map_arrays(check, state)


class _Writer(Writer):
    def data(self, value: Any, lenient: bool = False) -> Any:
        if isinstance(value, Named):
            return ["named", value.name]
        if isinstance(value, Instance):
            return ["object", value.kind, {name: self.data(each) for name, each in value.attributes.items()}]
        return super().data(value, lenient)


def _parts(loaded: Any) -> tuple[dict[Any, Any], Instance | None]:
    match loaded:
        case dict():
            return loaded, None
        case (dict() as saved, Instance(attributes={"num_update": _, "_index_update_count": dict()}) as optimizer):
            return saved, optimizer
    raise ValueError("this pickle does not hold the states of an optimizer")


def read_states(
    content: bytes, optimizer: Any, keys: Keys | None, trained: Mapping[int, Shape]
) -> tuple[Any, list[Any]]:
    """MXNet's file of states, as the tree and the arrays of ndgrad's. `trained` has a module's shapes by index."""
    saved, described = _parts(mxnet_pickle.loads(content))
    if not all(isinstance(key, int | str) for key in saved):
        raise ValueError("this pickle does not hold the states of an optimizer")
    keys = _keys_of_copies(saved, trained) or keys
    writer, kind = _Writer(), type(optimizer).__name__
    tree: dict[str, Any] = dict(kind=kind, params=None, optimizer=None)
    if described is not None:
        tree["kind"] = "SGD" if described.kind == "ccSGD" else described.kind
        if tree["kind"] != kind:
            return tree, []  # which the Updater refuses
        try:
            own = with_new_keys(attributes_from_mxnet(optimizer, described.attributes), keys)
        except (LookupError, TypeError) as error:
            raise ValueError(f"the states are damaged ({error!r})") from None
        settings = {name: each for name, each in own.items() if name not in _FROM_THE_PROGRAM}
        tree["optimizer"] = writer.data(Instance(kind, settings))
    saved = renumbered(states_from_mxnet(optimizer, saved), keys)
    if _is_built_in(optimizer):
        shapes = trained or {index: each.shape or () for index, each in optimizer.param_dict.items()}
        for index in saved.keys() & shapes.keys():
            _check_shape(index, saved[index], shapes[index])
    return tree | dict(states=writer.data(saved)), writer.arrays
