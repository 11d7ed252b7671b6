"""Topic permissions, limits and operator policies."""
