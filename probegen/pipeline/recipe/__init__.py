"""Parsing and validation of recipes, which specify conditions, models and hypotheses."""
