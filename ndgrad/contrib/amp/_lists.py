"""The operators of each class of precision. They are read from the records, and are the same for both dtypes."""

from typing import Any

from ndgrad._ops.definition import WideIf
from ndgrad.contrib.amp._policy import definitions, joins_inputs, target


def _names(target_dtype: Any, test: Any) -> list[str]:
    target(target_dtype)
    return [name for name, _ in definitions(test)]


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """Those whose inputs are cast to 16 bits."""
    return _names(target_dtype, lambda record: record.precision == "narrow")


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """Those whose inputs are cast to float32."""
    return _names(target_dtype, lambda record: record.precision == "wide")


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """Those that run in the dtype that they are given."""
    return _names(target_dtype, lambda x: x.precision == "own" or (x.precision == "widest" and not joins_inputs(x)))


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """Those whose inputs are cast to the widest among them."""
    return _names(target_dtype, lambda record: record.precision == "widest" and joins_inputs(record))


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """Each is an operator, a setting, and the values of that for which its inputs are cast to float32."""
    target(target_dtype)
    found = [(name, record.precision) for name, record in definitions(lambda record: True)]
    return [(name, each.setting, list(each.values)) for name, each in found if isinstance(each, WideIf)]


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """Those that make their own gradient, which the loss scale multiplies too."""
    return _names(target_dtype, lambda record: record.needs_head_grad is not True and record.precision == "wide")


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]]:
    """For those that keep float32 parameters beside 16-bit data, the name of each such input; '' for any other."""
    target(target_dtype)
    found = definitions(lambda record: "moving_mean" in record.auxiliary)
    return {name: [role * (role in x.own_dtype) for role in x.signature.arrays] for name, x in found}


def constants(short: str) -> dict[str, Any]:
    """Those of MXNet's modules. `short` is 'FP16' or 'BF16'."""
    getters: dict[str, Any] = {
        f"{short}_FUNCS": list_lp16_ops,
        f"{short}_FP32_FUNCS": list_lp16_fp32_ops,
        f"{short}_USE_FP32_PARAMS": list_lp16_use_fp32_params,
        "FP32_FUNCS": list_fp32_ops,
        "CONDITIONAL_FP32_FUNCS": list_conditional_fp32_ops,
        "WIDEST_TYPE_CASTS": list_widest_type_cast,
        "LOSS_OUTPUT_FUNCTIONS": list_loss_output_functions,
    }
    return {key: getter("float16") for key, getter in getters.items()}
