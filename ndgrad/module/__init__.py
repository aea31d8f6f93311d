"""Training and prediction with symbols."""

from ndgrad.module import base_module, bucketing_module, module, python_module, sequential_module
from ndgrad.module.base_module import BaseModule
from ndgrad.module.bucketing_module import BucketingModule
from ndgrad.module.module import Module
from ndgrad.module.python_module import PythonLossModule, PythonModule
from ndgrad.module.sequential_module import SequentialModule

__all__ = [
    "BaseModule",
    "BucketingModule",
    "Module",
    "PythonLossModule",
    "PythonModule",
    "SequentialModule",
    "base_module",
    "bucketing_module",
    "module",
    "python_module",
    "sequential_module",
]
