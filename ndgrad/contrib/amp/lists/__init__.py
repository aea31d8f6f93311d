"""The operators of each class of precision, as constants."""

from ndgrad.contrib.amp.lists import symbol_bf16, symbol_fp16

__all__ = ["symbol_bf16", "symbol_fp16"]
