"""Speech recognizers, imported on first use."""
