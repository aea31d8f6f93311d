"""Loggers that are ready to use."""

import logging as _logging
import sys as _sys
import warnings as _warnings
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_LINE = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s"
_prepared: set[str] = set()


def get_logger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> _logging.Logger:
    """The logger `name`. The first call for a name sets its level, and where it writes; the root is left as it is.

    Messages are added to `filename`, or else go to the standard error with their level, time and source.
    """
    logger = _logging.getLogger(name)
    if name and name not in _prepared:
        logger.setLevel(level)
        if filename:
            logger.addHandler(_logging.FileHandler(filename, filemode or "a", encoding="utf-8"))
        else:
            handler = _logging.StreamHandler(_sys.stderr)
            handler.setFormatter(_logging.Formatter(_LINE, "%m%d %H:%M:%S"))
            logger.addHandler(handler)
        _prepared.add(name)
    return logger


def getLogger(
    name: str | None = None, filename: str | None = None, filemode: str | None = None, level: int = WARNING
) -> _logging.Logger:
    """The older name of `get_logger`."""
    _warnings.warn("getLogger is deprecated; use get_logger", DeprecationWarning, stacklevel=2)
    return get_logger(name, filename, filemode, level)
