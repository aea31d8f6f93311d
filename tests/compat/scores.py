"""What a library makes of the loss and metric cases. As a script, it prints MXNet's answers as JSON."""

import inspect
import json

from tests.gluon.loss_cases import CALLS
from tests.gluon.metric_cases import CASES

MADE = "register", "alias", "create"  # by a registry, with no signature of their own


def of_loss(mx, call, hybrid=False):
    return call.run(mx, hybrid, record="compute_full" not in call.options)  # which MXNet cannot record


def of_metric(mx, case):
    made = mx.metric.create(case.name, **case.options)
    case.feed(mx, made)
    return made.get_config(), *map(float, (made.num_inst, made.global_num_inst, made.get()[1], made.get_global()[1]))


def signatures(mx):
    found = {}
    for module in mx.gluon.loss, mx.gluon.utils, mx.metric, mx.init:
        for name, each in vars(module).items():
            if name[0] != "_" and callable(each) and each.__module__.startswith(mx.__name__) and name not in MADE:
                for at, function in enumerate([each, getattr(each, "hybrid_forward", each)]):
                    parameters = inspect.signature(function).parameters.values()
                    found[f"{module.__name__.partition('.')[2]}.{name}.{at}"] = [
                        [parameter.name, repr(parameter.default)] for parameter in parameters
                    ]
    return found


if __name__ == "__main__":
    import mxnet

    losses = [[each.tolist() for each in of_loss(mxnet, call)] if call.like_mxnet else None for call in CALLS]
    metrics = [of_metric(mxnet, case) for case in CASES]
    print(json.dumps(dict(losses=losses, metrics=metrics, signatures=signatures(mxnet))))
