"""The operators of `nd.contrib` that are not about images."""
