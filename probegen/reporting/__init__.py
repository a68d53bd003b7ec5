"""Presentation of scores: terminal tables, the HTML report, plots and sentences."""
