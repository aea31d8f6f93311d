"""The GPU back end. Only `driver` is imported with ndgrad; the rest waits until a GPU is used."""
