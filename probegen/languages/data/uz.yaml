# The turned comma of the letters oʻ and gʻ is often typed as an apostrophe.
letter_variants: {"(?<=[oOgG])['’‘`´ʼ]": ʻ}
