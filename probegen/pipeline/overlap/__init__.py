"""Finding the audio and the text of indexed clips in other clips."""
