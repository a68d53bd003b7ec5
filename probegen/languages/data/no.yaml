espeak_voice: nb
