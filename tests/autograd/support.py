import inspect

from ndgrad import autograd, nd
from ndgrad.gluon import nn


class Cube(autograd.Function):
    def forward(self, x):
        self.save_for_backward(x)
        return x * x * x

    def backward(self, head):
        return 3 * head * nd.square(self.saved_tensors[0])


def network(*layers, hybrid=False):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize(hybrid)
    return net


def line_of(function, text):
    """As an error names the line of `function` that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    at = next(at for at, line in enumerate(lines) if text in line)
    return f'File "{inspect.getsourcefile(function)}", line {first + at}\n    {lines[at].strip()}'
