"""Definitions of the terms that the report uses."""

import re
from collections.abc import Iterable

# Each entry is a term, its regular expression (empty for the literal term) and its definition.
_TERMS = [
    ("fitted", "", "It follows the benchmark's references in a way that listening cannot explain, "
     "and a control or a key's marks show it."),
    ("mark", "[Mm]arks?", "A place where two spellings are equally right, and a secret key chose "
     "one. A model that never saw the marked text agrees with the key only by chance."),
    ("suspect", "", "It follows the references far more than other models do, where listening "
     "cannot explain it. No control confirms this, so it is no proof."),
    ("no evidence", "", "It was tested, and nothing was found. This clears no model."),
    ("untested", "", "No test could have shown less than most clips being copied."),
    ("minimum detectable rate", "", "Copying at this rate would be found four times in five. "
     "Less might not."),
    ("held-out", "", "Said of a random part of the benchmark that no model was trained on."),
    ("WER", "", "Word error rate: wrong, missing and added words, per 100 words of the reference."),
    ("CER", "", "Character error rate: wrong, missing and added characters, per 100 of the "
     "reference."),
    ("folded CER", "[Ff]olded CER", "The CER in which traditional against simplified characters, "
     "and digits against numerals, are no error. The strict CER counts them."),
    ("undisputed", "[Uu]ndisputed", "The error rate without the places where the reference may be "
     "wrong."),
    ("reference error", "[Rr]eference errors?", "A place where the benchmark's transcript, its "
     "reference, differs from what was said."),
    ("plain", "", "Said of a reference error that nobody could mishear, such as a whole phrase "
     "that was never spoken."),
    ("candidate", "candidates?", "A reference error that models agree on, and that neither a "
     "person nor the audio has confirmed."),
    ("peers", "", "The other models, without this one's relatives."),
    ("family", "famil(?:y|ies)", "Related models, which count as one."),
    ("panel", "[Pp]anels?", "The models whose agreement found the reference errors."),
    ("control", "", "Speech like the benchmark's that the model cannot have been trained on."),
    ("target", "[Tt]argets?", "A place in a clip where the reference and the audio can differ."),
    ("silenced", "[Ss]ilenced", "Cut out of the audio, so that a model can only guess or remember "
     "the words."),
    ("donor", "donors?", "Other speech that was put before or after a clip."),
    ("benchmark", r"benchmark(?= [/+])", "Here, the outputs that wrote what the reference has."),
    ("faithful", "", "The outputs that wrote what the audio has."),
    ("other", r"other(?= /|\))", "The outputs that wrote something else."),
    ("unscored", "[Uu]nscored", "Said of an output that tells nothing about a target, for instance "
     "because it is empty."),
    ("spelling switch", "Spelling switch|switch_rate", "How often a model changes between forms "
     "that sound the same, such as Mr and mister, just where the reference does."),
    ("house style", "", "Habits of writing that references and honest models share, such as words "
     "for small numbers."),
    ("supported", "", "The difference is significant, and in the direction expected."),
    ("contradicted", "", "The difference is significant, and against the direction expected."),
    ("inconclusive", "", "The data cannot tell whether there is a difference."),
    ("p", r"p(?= ?[=<])", "How likely so large a difference is by chance, corrected for the number "
     "of tests."),
]  # fmt: skip
_PATTERNS = {term: re.compile(rf"\b(?:{pattern or term})\b") for term, pattern, _ in _TERMS}


def find_terms(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Return each term that occurs in `texts`, with its definition."""
    text = "\n".join(texts)
    return [(term, definition) for term, _, definition in _TERMS if _PATTERNS[term].search(text)]
