"""Rendering a clip's waveform, words, masks and audio player as HTML without JavaScript."""

import base64
import math
from collections.abc import Sequence
from html import escape

from probegen.core.samples import SAMPLE_RATE, Samples, Word
from probegen.core.transcript import Span
from probegen.io.audio.files import encode_wav
from probegen.io.audio.levels import compute_peaks

_SAMPLES_PER_PIXEL = SAMPLE_RATE // 200


def render_clip_html(
    title: str, samples: Samples, words: Sequence[Word], masks: Sequence[Span]
) -> str:
    width = math.ceil(len(samples) / _SAMPLES_PER_PIXEL)
    heights = (compute_peaks(samples, width // 2) * 40.0 / 255).round(1).tolist()
    waveform = "".join(f"M{2 * x} {40 - h:.1f}v{2 * h:.1f}" for x, h in enumerate(heights))
    shapes = [f'<path d="{waveform}" stroke="#7c8797" stroke-width="2"/>']
    for mask in masks:
        x, length = mask.start // _SAMPLES_PER_PIXEL, mask.length // _SAMPLES_PER_PIXEL
        shapes.append(f'<rect x="{x}" width="{length}" height="80" fill="#d55e00" opacity=".3"/>')
    for index, word in enumerate(words):
        x = word.span.start // _SAMPLES_PER_PIXEL
        y = 96 + 14 * (index % 2)  # labels alternate between two rows to avoid overlap
        is_masked = any(mask.start <= sum(word.span) // 2 < mask.end for mask in masks)
        colour = "#d55e00" if is_masked else "currentColor" if word.text_span else "#0072b2"
        shapes.append(f'<path d="M{x} 80V{y}" stroke="#aab2bf"/>')
        shapes.append(f'<text x="{x + 2}" y="{y}" fill="{colour}">{escape(word.word)}</text>')
    encoded_audio = base64.b64encode(encode_wav(samples)).decode()
    return (
        f'<div><div>{escape(title)}</div><div style="overflow-x: auto"><svg font-size="12" '
        f'width="{width + 40}" height="116" style="max-width: none">{"".join(shapes)}</svg></div>'
        f'<audio controls src="data:audio/wav;base64,{encoded_audio}"></audio></div>'
    )
