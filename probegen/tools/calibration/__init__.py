"""Validation of the detectors on a model copy in which benchmark fitting is induced."""
