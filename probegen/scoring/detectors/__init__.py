"""The hypothesis tests for benchmark fitting, one per module."""
