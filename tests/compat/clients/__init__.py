"""Programs on other people's libraries. Each runs unchanged on ndgrad and on MXNet."""
