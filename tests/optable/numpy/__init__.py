"""The rows for `np` and `npx`."""
