"""The lists for bfloat16."""

from ndgrad.contrib.amp._lists import constants as _constants

globals().update(_constants("BF16"))
