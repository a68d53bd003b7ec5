"""Speech synthesis in the original speaker's voice, a fresh voice or a generic voice."""
