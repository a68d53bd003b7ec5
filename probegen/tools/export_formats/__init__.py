"""The content of each export of a probe set."""
