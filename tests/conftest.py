import os

# Set before ndgrad is imported: fresh memory reads as NaN, so an element that a kernel skips shows.
os.environ["NDGRAD_POISON"] = "1"
