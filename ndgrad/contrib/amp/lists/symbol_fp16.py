"""The lists for float16."""

from ndgrad.contrib.amp._lists import constants as _constants

globals().update(_constants("FP16"))
