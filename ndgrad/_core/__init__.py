"""Arrays, the tape and the backward engine. The sources are in pyx/ndgrad/_core."""
