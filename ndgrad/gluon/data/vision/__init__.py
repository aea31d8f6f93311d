"""Datasets of images, and their transforms."""

from ndgrad.gluon.data.vision import datasets, transforms
from ndgrad.gluon.data.vision.datasets import (
    CIFAR10,
    CIFAR100,
    MNIST,
    FashionMNIST,
    ImageFolderDataset,
    ImageRecordDataset,
)

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset"]
__all__ += ["datasets", "transforms"]
