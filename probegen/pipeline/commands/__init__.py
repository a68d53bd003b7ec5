"""The commands that run the pipeline in a result directory."""
