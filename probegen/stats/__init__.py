"""The observation table, confidence intervals and significance tests."""
