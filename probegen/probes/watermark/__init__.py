"""The marks probe: spellings that a secret key selects."""
