"""The attributes of a block that MXNet pickled, as they are kept here.

Blocks refer to each other in cycles, so a block's children and parameters may still be empty when it gets its own.
"""

from collections.abc import Callable
from typing import Any

from ndgrad.name import NameManager

Attributes = dict[str, Any]


def _symbol_block(saved: Attributes) -> Attributes:
    inputs, outputs = saved["_cached_graph"]
    return dict(_input_names=[each.name for each in inputs], _outputs=outputs, _form=saved["_out_format"])


def _recurrent_layer(saved: Attributes) -> Attributes:
    bounds = ("lstm_state_clip_min", "lstm_state_clip_max", "lstm_state_clip_nan") if saved["_mode"] == "lstm" else ()
    sweeps = [f"{side}{layer}_" for layer in range(saved["_num_layers"]) for side in "lr"[: saved["_dir"]]]
    return dict(_sweeps=sweeps, _clipping={name: saved[f"_{name}"] for name in bounds})


def _conv_cell(saved: Attributes) -> Attributes:
    def window(side: str) -> Attributes:
        lengths = {name: tuple(saved[f"_{side}_{name}"]) for name in ("kernel", "pad", "dilate")}
        return lengths | dict(layout=saved["_conv_layout"])

    return dict(_windows=dict(i2h=window("i2h"), h2h=window("h2h")), _filters=saved["i2h_bias"].shape[0])


def _deformable(saved: Attributes) -> Attributes:
    settings = saved["_kwargs_deformable_conv"]
    return dict(_taps=settings["kernel"][0] * settings["kernel"][1] * settings["num_deformable_group"])


# What a class has here beyond the attributes that it has in MXNet.
_ADDED: dict[str, Callable[[Attributes], Attributes]] = dict(
    SymbolBlock=_symbol_block,
    Lambda=lambda saved: dict(_func=saved["_func_impl"]),
    SyncBatchNorm=lambda saved: dict(_counts_devices=False),
    SparseEmbedding=lambda saved: dict(_sizes=(saved["_kwargs"]["input_dim"], saved["_kwargs"]["output_dim"])),
    PixelShuffle1D=lambda saved: dict(_factors=(saved["_factor"],)),
    DeformableConvolution=_deformable,
    ModulatedDeformableConvolution=_deformable,
    _Layer=_recurrent_layer,
    _ConvCell=_conv_cell,
    _UnitV2=lambda saved: dict(_steps=[(f"bn{at}", f"conv{at}") for at in (1, 2, 3) if f"bn{at}" in saved]),
)
# Transforms hold nothing but their arguments, so each is built again from those.
_ARGUMENTS: dict[str, Callable[[Attributes], Any]] = dict(
    Normalize=lambda saved: (saved["_mean"], saved["_std"]),
    Resize=lambda saved: (saved["_size"], saved["_keep"], saved["_interpolation"]),
    CropResize=lambda saved: [saved[f"_{name}"] for name in ("x", "y", "width", "height", "size", "interpolation")],
    RandomApply=lambda saved: (saved["transforms"], saved["p"]),
    RandomLighting=lambda saved: (saved["_alpha"],),
    RandomRotation=lambda saved: (*saved["_args"], saved["_rotate_with_proba"]),
)
_ARGUMENTS |= dict.fromkeys(["ToTensor", "RandomFlipLeftRight", "RandomFlipTopBottom"], lambda saved: ())
_ARGUMENTS |= dict.fromkeys(
    ["CenterCrop", "RandomResizedCrop", "RandomColorJitter", "Rotate"], lambda saved: saved["_args"]
)
_ARGUMENTS |= dict.fromkeys(
    ["RandomBrightness", "RandomContrast", "RandomSaturation", "RandomHue"], lambda saved: (saved["_args"][1] - 1,)
)
_GRAPH = "_cached_graph", "_cached_op", "_cached_op_args", "_callback", "_monitor_all", "_backend", "_backend_opts"
_NAMING = "_prefix", "_name", "_params", "_forward_hooks", "_forward_pre_hooks", "_active", "_flags"


def is_mxnets(state: Any) -> bool:
    return isinstance(state, dict) and "_scope" in state and "_child_names" not in state


def attributes(kind: type, saved: Attributes) -> Attributes:
    """All those of a block of the class `kind`, which may be a user's."""
    bases = {each.__name__: each for each in kind.__mro__ if each.__module__.startswith("ndgrad.")}
    is_hybrid = "HybridBlock" in bases
    own = vars(bases["HybridBlock" if is_hybrid else "Block"](prefix=""))
    own |= {name: each for name, each in saved.items() if not (is_hybrid and name in _GRAPH)}
    for name in bases.keys() & _ADDED.keys():
        own |= _ADDED[name](saved)
    if transform := next((name for name in bases if name in _ARGUMENTS), None):
        with NameManager():
            built = vars(bases[transform](*_ARGUMENTS[transform](saved)))
        own |= {name: each for name, each in built.items() if name not in _NAMING}
    own["_child_names"] = own.pop("_scope")
    return own
