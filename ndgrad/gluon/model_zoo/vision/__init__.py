"""Networks that classify images, with MXNet's names for their parameters.

The published weights expect RGB values from 0 to 1, less (0.485, 0.456, 0.406) and over (0.229, 0.224, 0.225).
"""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ndgrad.gluon.model_zoo.vision import _parts
from ndgrad.gluon.model_zoo.vision.alexnet import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.densenet import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.inception import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.mobilenet import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.resnet import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.squeezenet import *  # noqa: F403
from ndgrad.gluon.model_zoo.vision.vgg import *  # noqa: F403

if _TYPE_CHECKING:
    from ndgrad._stubs.gluon_model_zoo_vision import *  # noqa: F403


def get_model(name: str, **kwargs: _Any) -> _Any:
    """The model with a name such as 'resnet18_v1' or 'mobilenet1.0'. Its function takes `kwargs`."""
    return _parts.choose(_parts.MODELS, name.lower(), "the model's name")(**kwargs)


__all__ = ["get_model"]
for _family in "alexnet", "densenet", "inception", "mobilenet", "resnet", "squeezenet", "vgg":
    __all__ += _sys.modules[f"{__name__}.{_family}"].__all__  # the attribute `alexnet` is the function
for _name in __all__:
    globals()[_name].__module__ = __name__  # pickles name this
