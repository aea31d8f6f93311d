"""A pytest plugin that gives `collections` the names that it lost in Python 3.10, which Keras imports."""

import collections.abc

for name in collections.abc.__all__:
    setattr(collections, name, getattr(collections.abc, name))
