"""The stages of an experiment: recipe, build, transcribe and score."""
