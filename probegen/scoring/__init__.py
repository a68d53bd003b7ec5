"""Error rates, estimates, contrasts, detectors and the ranking of models."""
