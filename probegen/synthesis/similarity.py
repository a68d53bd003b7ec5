"""Resemblyzer speaker embeddings, whose dot product measures the similarity of two voices."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.imports import import_with_pkg_resources
from probegen.core.samples import SAMPLE_RATE, Samples
from probegen.io.audio.levels import FRAME_SAMPLES, Signal, to_float
from probegen.io.cache import Cache

Embedding = NDArray[np.float64]

_FFT_SIZE, _MEL_BANDS = 400, 40


@cache
def _load_resemblyzer() -> tuple[Any, Any]:
    import torch

    library = import_with_pkg_resources("resemblyzer")
    # The weights are part of the installed package, in a format that `weights_only` cannot read.
    with patch.object(torch, "load", partial(torch.load, weights_only=False)):
        return library.preprocess_wav, library.VoiceEncoder("cpu", verbose=False)


def _embed_utterance(samples: Samples) -> list[float]:
    """Embed `samples` like Resemblyzer's `embed_utterance`, without loading numba (120 MB)."""
    import torch

    preprocess_wav, encoder = _load_resemblyzer()
    signal = preprocess_wav(to_float(samples)) if samples.any() else to_float(samples)
    slices, windows = encoder.compute_partial_slices(len(signal), rate=1.3, min_coverage=0.75)
    mel = _compute_mel_spectrogram(np.pad(signal, (0, max(0, slices[-1].stop - len(signal)))))
    with torch.inference_mode():
        mean = encoder(torch.stack([mel[window] for window in windows])).mean(dim=0)
    return list((mean / mean.norm()).tolist())


def _compute_mel_spectrogram(signal: Signal) -> Any:
    """Return the mel power spectrogram of `signal` in Resemblyzer's layout, (frames, bands)."""
    import torch
    from transformers.audio_utils import mel_filter_bank

    bin_count, nyquist_hz = _FFT_SIZE // 2 + 1, SAMPLE_RATE / 2
    filters = mel_filter_bank(bin_count, _MEL_BANDS, 0, nyquist_hz, SAMPLE_RATE, "slaney", "slaney")
    options: dict[str, Any] = {"window": torch.hann_window(_FFT_SIZE), "pad_mode": "constant"}
    tensor = torch.tensor(signal, dtype=torch.float32)
    spectra = torch.stft(tensor, _FFT_SIZE, FRAME_SAMPLES, return_complex=True, **options)
    return spectra.abs().square().T @ torch.tensor(filters, dtype=torch.float32)


def compute_speaker_embedding(utterances: Sequence[Samples], cache: Cache) -> Embedding:
    embeddings = []
    for samples in utterances:
        key = compute_digest(digest_bytes(samples.tobytes()))
        embed_utterance = partial(_embed_utterance, samples)
        embeddings.append(cache.get_or_compute("embeddings", key, embed_utterance))
    mean = np.mean(embeddings, axis=0)
    return np.asarray(mean / np.linalg.norm(mean))
