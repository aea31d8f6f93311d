"""The nodes of quantized graphs: ndgrad's own, and those that MXNet wrote."""
