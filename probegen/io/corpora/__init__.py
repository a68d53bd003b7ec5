"""Readers and writers of speech corpora."""
