"""Forced aligners, and the leak detectors that audit masks."""
