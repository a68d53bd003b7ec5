"""Synthesis of a small corpus with Piper, from sentences with annotated reference errors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from probegen.core.progress import track_progress
from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.files import resample_to_pcm
from probegen.io.audio.levels import to_float
from probegen.io.cache import Cache
from probegen.synthesis.engine import SynthesisRequest
from probegen.synthesis.stock import Piper
from probegen.tools.calibration.experiment import CalibrationClip

_ERROR_PATTERN = re.compile(r"\[\[(.*?)\|(.*?)\]\]")  # [[reference|spoken]]


def synthesize_clips(name: str, speakers: Sequence[Mapping[str, Any]]) -> list[CalibrationClip]:
    """Return a clip for each sentence in `says` of `speakers`. `voice` is [name, speed factor]."""
    piper, clips = Piper(None, Cache()), list[CalibrationClip]()
    for index, speaker in enumerate(track_progress(speakers, f"Synthesizing the {name}"), 1):
        voice, speed_factor = speaker["voice"]
        for sentence in speaker["says"]:
            texts = (_ERROR_PATTERN.sub(group, sentence) for group in (r"\2", r"\1"))
            spoken_text, reference = (text[0].upper() + text[1:] for text in texts)
            signal = to_float(piper.synthesize_text(SynthesisRequest(spoken_text), voice))
            samples = resample_to_pcm(signal, SAMPLE_RATE * speed_factor)
            ids = f"{name}-{len(clips) + 1:02}", f"{name}-speaker-{index}"
            clips.append(CalibrationClip(*ids, samples, spoken_text, reference, synthetic=True))
    return clips
