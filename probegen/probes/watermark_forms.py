"""The names of the two forms of a mark, by spelling group."""

from probegen.core.transcript import Target
from probegen.probes.spelling_variants import DIALECT, NUMBER, TITLE

FORM_NAMES = {
    TITLE: ("short", "long"),
    DIALECT: ("british", "american"),
    NUMBER: ("digits", "words"),
}


def get_chosen_form_index(target: Target) -> int:
    """Return 0 if the key selected the first form of the mark `target`, and 1 for the second."""
    return FORM_NAMES[target.get_detail("group")].index(target.get_detail("form"))
