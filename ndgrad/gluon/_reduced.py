"""Which gradients hold a sum over the contexts and ranks, so that none is summed twice.

Backward sets an array's `_fresh_grad`. A sum clears those flags, so one that is set shows a later backward.
"""

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._parameter import Parameter


def mark(param: Parameter) -> None:
    arrays = param._arrays()
    param._written_before_sum, param._was_zeroed = [each.context for each in arrays if each._fresh_grad], False
    for each in arrays:
        each._fresh_grad = False


def forget(param: Parameter) -> None:
    param._written_before_sum = None


def unmark(param: Parameter) -> None:
    """Set the flags again that the sum has cleared."""
    if holds_sum(param):
        for each in param._arrays():
            each._fresh_grad = each.context in param._written_before_sum
        forget(param)


def holds_sum(param: Parameter) -> bool:
    if param._written_before_sum is None:
        return False
    if not any(each._fresh_grad for each in param._arrays()):
        return True
    if param.grad_req == "add" and not param._was_zeroed:
        raise Mismatch(
            f"backward has added to the gradient of parameter {param.name!r} since allreduce_grads(), whose sum would "
            "count once for each context; call that after the last backward, or call zero_grad() to skip a step"
        )
    forget(param)
    return False
