"""Programs for MXNet. Each prints its findings as JSON, on its last line."""
