"""The search for the audio edit that stops a model from reproducing benchmark references."""
