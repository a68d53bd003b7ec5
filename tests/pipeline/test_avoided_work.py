"""Work that no result needs is omitted, and the results do not change."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import WAV2VEC2, read_jsonl
from tiny_models import open_model

import probegen
from probegen.core.transcript import Span
from probegen.recognizers.base import InferenceRequest
from probegen.text.matching import match_tokens

WORD_COUNTER = """
from probegen.edits import Edit

class CountWords(Edit):
    name = "count"

    def apply(self, clip, resources):
        return clip.add_edit_record(self.name, word_count=len(clip.words))
"""
KEYS = st.lists(st.sampled_from(["a", "b", "c", "any", "one", "anyone", "may", "5"]), max_size=30)


def test_clips_are_aligned_only_if_an_edit_may_read_words(speech, tmp_path):
    def generate_rows(name, edits):
        corpus = {"path": str(speech / "manifest.jsonl"), "limit": 2}
        recipe = {"corpus": corpus, "conditions": {"edited": edits}}
        probegen.generate(recipe, tmp_path / name, allow_code=True)
        return read_jsonl(tmp_path / name / "manifest.jsonl")

    (tmp_path / "count.py").write_text(WORD_COUNTER)
    gain = {"gain": {"db": -6}}
    plain = generate_rows("plain", [gain])
    counted = generate_rows("counted", [gain, f"python:{tmp_path / 'count.py'}:CountWords"])
    assert len(plain) == 4 and not any(row["words"] for row in plain)
    assert counted[1]["edits"][1]["word_count"] == len(counted[1]["words"]) > 3
    assert [row["audio_filepath"] for row in plain] == [row["audio_filepath"] for row in counted]


@given(KEYS, KEYS, st.data())
def test_runs_near_a_span_equal_those_of_the_whole_alignment(prefix, suffix, data):
    reference = prefix + suffix
    hypothesis = [key for key in prefix if key != "c"] + data.draw(KEYS)[:3] + suffix
    start = data.draw(st.integers(0, len(reference)))
    span = Span(start, data.draw(st.integers(start, len(reference))))
    all_runs = match_tokens(reference, hypothesis, "en")
    near_runs = match_tokens(reference, hypothesis, "en", near=span)
    overlapping_runs = {run for run in all_runs if span.overlaps(Span(run.start, run.end))}
    assert overlapping_runs <= set(near_runs) <= set(all_runs)


def test_ctc_transcript_and_likelihood_share_one_pass_unless_it_is_modified():
    model, passes = open_model(WAV2VEC2), []
    model.model_adapter.network.register_forward_hook(lambda *_: passes.append(1))
    samples = np.random.default_rng(0).integers(-3000, 3000, 8000).astype(np.int16)
    scored = {"likelihood": [[" A", None]], "audio_only": True}
    all_options = ({}, scored, scored | {"attend": [0, 4000]}, scored)
    _, plain, attended, repeated = model.answer(
        [InferenceRequest(samples, "en", o) for o in all_options]
    )
    assert len(passes) == 2
    assert plain == repeated != attended and set(plain) == {"audio"}
