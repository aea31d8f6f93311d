"""Small things that every layer uses, and that need no arrays."""
