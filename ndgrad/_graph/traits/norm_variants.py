"""The traits of SyncBatchNorm."""

import dataclasses

import ndgrad._graph.traits.arrays
import ndgrad._graph.traits.basic
import ndgrad._graph.traits.modes  # noqa: F401
from ndgrad._graph.traits import TRAITS

TRAITS["_contrib_SyncBatchNorm"] = dataclasses.replace(TRAITS["BatchNorm"])
