"""The spelling probe."""
