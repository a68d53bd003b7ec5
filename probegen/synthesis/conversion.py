"""Voice conversion of a stock voice's pitch, formants and spectrum to those of a target speaker."""

import io
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from probegen.core.digests import compute_digest, digest_bytes
from probegen.core.errors import Skip
from probegen.core.samples import Samples
from probegen.io.cache import Cache
from probegen.io.hub import get_model_directory
from probegen.recognizers.architectures.base import filter_transformers_logs, select_device
from probegen.synthesis.engine import FRAME_ENCODER_MODEL
from probegen.synthesis.vocoder import FloatArray, VocoderFrames, analyze_speech, build_formant_warp

Features = NDArray[np.float32]  # shape: (frames, layers, dimensions)

_ENCODER_LAYERS = (2, 4)  # deeper layers encode letters, and match frames much less accurately
_ENCODER_HOP, _ENCODER_OFFSET = 2.0, 1.25  # in vocoder frames of 10 ms
_WARP_FACTORS = np.arange(0.8, 1.2501, 0.025)
# The ranges of cepstral coefficients that each step uses.
_FORMANT_BINS, _TRANSPORT_BINS, _COARSE_BINS = slice(1, 25), slice(1, 40), slice(0, 20)
_SPECTRAL_WEIGHT = 0.5
_SMOOTHING_FRAMES = 2
_FRAMES_PER_NEIGHBOR = 300
_MIN_VOICED_FRAMES = 50


@cache
def _load_encoder() -> Any:
    filter_transformers_logs()
    model_class: Any = transformers.Wav2Vec2Model
    revision = get_model_directory(FRAME_ENCODER_MODEL).name
    network = model_class.from_pretrained(FRAME_ENCODER_MODEL, revision=revision, use_kernels=False)
    network.encoder.layers = network.encoder.layers[: max(_ENCODER_LAYERS)]
    return network.to(select_device()).eval()


class UtteranceAnalysis(NamedTuple):
    frames: VocoderFrames
    features: Features  # the phonetic content of each frame; mostly speaker-independent


@torch.inference_mode()
def _encode_signal(signal: FloatArray) -> bytes:
    """Return the encoder's features of `signal`, as a NumPy file in half precision."""
    encoder = _load_encoder()
    inputs = torch.tensor((signal - signal.mean()) / signal.std(), dtype=torch.float32)
    states = encoder(inputs[None].to(encoder.device), output_hidden_states=True).hidden_states
    features = torch.stack([states[layer][0] for layer in _ENCODER_LAYERS], dim=1)
    np.save(buffer := io.BytesIO(), features.half().cpu().numpy())
    return buffer.getvalue()


def analyze_utterance(samples: Samples, cache: Cache | None = None) -> UtteranceAnalysis:
    """Analyze `samples`. `cache` stores the features, which take 150 kB per second."""
    frames = analyze_speech(samples)
    if cache:
        key = compute_digest(FRAME_ENCODER_MODEL, _ENCODER_LAYERS, digest_bytes(samples.tobytes()))
        data = cache.get_or_compute_blob("features", key, partial(_encode_signal, frames.signal))
    else:
        data = _encode_signal(frames.signal)
    features = np.load(io.BytesIO(data)).astype(np.float32)
    positions = (np.arange(len(frames.pitch)) - _ENCODER_OFFSET) / _ENCODER_HOP
    positions = np.clip(positions, 0, len(features) - 1)
    weights = (positions % 1).astype(np.float32)[:, None, None]
    lower, upper = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    return UtteranceAnalysis(frames, features[lower] * (1 - weights) + features[upper] * weights)


class VoiceProfile:
    """The pooled frames of one speaker's `utterances`."""

    def __init__(self, utterances: Sequence[UtteranceAnalysis]) -> None:
        pitch = np.concatenate([u.frames.pitch for u in utterances])
        self.cepstra = np.concatenate([u.frames.cepstra for u in utterances])
        self.is_speech = np.concatenate([u.frames.is_speech for u in utterances])
        self.is_voiced = self.is_speech & (pitch > 0)
        if self.is_voiced.sum() < _MIN_VOICED_FRAMES:
            raise Skip("the voice prompt contains less than 500 ms of voiced speech")
        features = np.concatenate([u.features for u in utterances])
        self._mean, self._std = features.mean(axis=0), features.std(axis=0) + 1e-5
        self.embeddings = self.embed_frames(features)
        low, self.log_pitch, high = np.percentile(np.log(pitch[self.is_voiced]), [25, 50, 75])
        self.pitch_range = max(high - low, 1e-3)
        self.neighbor_count = max(4, len(pitch) // _FRAMES_PER_NEIGHBOR)

    def embed_frames(self, features: Features) -> Features:
        """Standardize `features` so that a dot product is the cosine averaged over the layers."""
        vectors = _normalize_vectors((features - self._mean) / self._std)
        return np.asarray(vectors.reshape(len(features), -1) / np.float32(features.shape[1] ** 0.5))


class VoiceConverter:
    """Converts speech from the stock voice `source` to the speaker `target`."""

    def __init__(self, source: VoiceProfile, target: VoiceProfile) -> None:
        self._source, self._target = source, target
        self._matrix, self._shift = _fit_transport(source, target, _select_warp(source, target))
        self._mapped_source = source.cepstra @ self._matrix + self._shift
        self._target_mean = target.cepstra[target.is_speech].mean(axis=0)

    def convert_pitch(self, pitch: FloatArray) -> FloatArray:
        """Return `pitch` with the target's median and interquartile range of log pitch."""
        source, target = self._source, self._target
        scale = np.clip(target.pitch_range / source.pitch_range, 0.5, 1.5)
        log_pitch = (np.log(np.maximum(pitch, 1)) - source.log_pitch) * scale + target.log_pitch
        return np.where(pitch > 0, np.exp(log_pitch), 0)

    def convert_cepstra(self, utterance: UtteranceAnalysis) -> FloatArray:
        """Map `utterance` linearly, and add the target-source residual of its nearest frames."""
        mapped_cepstra = utterance.frames.cepstra @ self._matrix + self._shift
        embeddings = self._source.embed_frames(utterance.features)

        def embed_spectra(cepstra: FloatArray) -> Features:
            coarse_cepstra = (cepstra - self._target_mean)[:, _COARSE_BINS]
            return _normalize_vectors(coarse_cepstra).astype(np.float32)

        def predict_cepstra(voice: VoiceProfile, cepstra: FloatArray) -> FloatArray:
            weighted_spectra = _SPECTRAL_WEIGHT * embed_spectra(mapped_cepstra)
            spectral_similarity = weighted_spectra @ embed_spectra(cepstra).T
            similarity = embeddings @ voice.embeddings.T + spectral_similarity
            return _average_neighbors(similarity, cepstra, voice.neighbor_count)

        target_cepstra = predict_cepstra(self._target, self._target.cepstra)
        residual = target_cepstra - predict_cepstra(self._source, self._mapped_source)
        return np.asarray(mapped_cepstra + gaussian_filter1d(residual, _SMOOTHING_FRAMES, axis=0))


def _select_warp(source: VoiceProfile, target: VoiceProfile) -> FloatArray:
    """Return the vocal tract length warp that best maps similar frames of `source` to `target`."""

    def flatten_formants(cepstra: FloatArray) -> FloatArray:
        return np.asarray((cepstra - cepstra.mean(axis=0))[:, _FORMANT_BINS].ravel())

    similarity = source.embeddings[source.is_voiced] @ target.embeddings.T
    target_formants = flatten_formants(_average_neighbors(similarity, target.cepstra, 4))
    voiced_cepstra = source.cepstra[source.is_voiced]

    def score_warp(warp: FloatArray) -> float:
        return float(_normalize_vectors(flatten_formants(voiced_cepstra @ warp)) @ target_formants)

    return max(map(build_formant_warp, _WARP_FACTORS.tolist()), key=score_warp)


def _fit_transport(
    source: VoiceProfile, target: VoiceProfile, warp: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Gaussian optimal transport (matrix, shift) from warped `source` to `target`."""
    source_cepstra = source.cepstra[source.is_speech] @ warp
    target_cepstra = target.cepstra[target.is_speech]
    source_covariance = np.cov(source_cepstra[:, _TRANSPORT_BINS].T)
    target_covariance = np.cov(target_cepstra[:, _TRANSPORT_BINS].T)
    root, inverse_root = (_compute_matrix_power(source_covariance, power) for power in (0.5, -0.5))
    cross_root = _compute_matrix_power(root @ target_covariance @ root, 0.5)
    matrix = np.eye(source_cepstra.shape[1])
    matrix[_TRANSPORT_BINS, _TRANSPORT_BINS] = inverse_root @ cross_root @ inverse_root
    return warp @ matrix, target_cepstra.mean(axis=0) - source_cepstra.mean(axis=0) @ matrix


def _average_neighbors(similarity: NDArray[Any], values: FloatArray, k: int) -> FloatArray:
    return np.asarray(values[np.argpartition(-similarity, k, axis=1)[:, :k]].mean(axis=1))


def _compute_matrix_power(symmetric_matrix: FloatArray, exponent: float) -> FloatArray:
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric_matrix)
    return np.asarray(eigenvectors * np.maximum(eigenvalues, 1e-8) ** exponent @ eigenvectors.T)


def _normalize_vectors(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-8))
