# The ʻokina is a consonant, and is often typed as an apostrophe.
letter_variants: {"(?i)['’‘`´ʼ](?=[aeiouāēīōū])": ʻ}
