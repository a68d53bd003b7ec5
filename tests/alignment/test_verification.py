"""Tests of the recognizer that checks whether a doubtful target was spoken."""

import pytest
from support import TINY, read_clip_rows

import probegen
from probegen.core.errors import Skip
from probegen.edits import Silence


def mask_number(directory, clip_id, verifier, language="en", replacement=("", "")):
    [row] = [row for row in read_clip_rows(directory / "manifest.jsonl") if row["id"] == clip_id]
    text = row["text"].replace(*replacement)
    clip = probegen.load(
        row["audio_filepath"], text, language=language, aligner={"verifier": verifier}
    )
    return clip.edit(Silence(), target=clip.targets("masked-number")[0])


def test_recognized_number_is_masked_although_aligner_misses_it(data):
    arguments = data / "accented_numbers", "common_voice_en_37116391"
    with pytest.raises(Skip, match="not found in the audio"):
        mask_number(*arguments, verifier=None)
    assert mask_number(*arguments, verifier=TINY).masks


def test_unspoken_number_is_skipped_although_aligner_finds_it(data):
    arguments, replacement = (data / "languages/de-numbers", "de_rhasspy-0697"), ("bringt", "neun")
    assert mask_number(*arguments, TINY, "de").masks
    assert mask_number(*arguments, None, "de", replacement).masks
    with pytest.raises(Skip, match=r"by `aligner\.verifier`"):
        mask_number(*arguments, TINY, "de", replacement)
