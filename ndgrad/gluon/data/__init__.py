"""Datasets, samplers, and the loader that makes batches of them."""

from ndgrad.gluon.data import dataloader, dataset, sampler, vision
from ndgrad.gluon.data.dataloader import DataLoader
from ndgrad.gluon.data.dataset import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from ndgrad.gluon.data.sampler import (
    BatchSampler,
    FilterSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    ShardedSampler,
)

__all__ = ["ArrayDataset", "BatchSampler", "DataLoader", "Dataset", "FilterSampler", "RandomSampler"]
__all__ += ["RecordFileDataset", "Sampler", "SequentialSampler", "ShardedSampler", "SimpleDataset"]
__all__ += ["dataloader", "dataset", "sampler", "vision"]
