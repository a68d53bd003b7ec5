"""Readers of prediction files, and the pairing of their rows."""
