"""The reference-error probe."""
