"""Tokenization, normalization and alignment of transcripts."""
