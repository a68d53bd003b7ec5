"""File formats, the cache and the result directory."""
