"""The adapters for Parakeet in transformers, with a CTC, RNN-T or TDT head."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.models.parakeet.generation_parakeet import ParakeetRNNTDecoderCache

from probegen.core.samples import SAMPLE_RATE
from probegen.io.audio.levels import Signal
from probegen.recognizers.architectures.base import compute_token_limit
from probegen.recognizers.architectures.ctc import Ctc, FrameSynchronousAdapter
from probegen.recognizers.architectures.fast_conformer import build_batch
from probegen.recognizers.architectures.likelihoods import (
    SegmentedTexts,
    SegmentLosses,
    TransducerLattice,
    compute_segment_losses,
    score_transducer_prefixes,
)
from probegen.recognizers.base import to_transcript


class _Parakeet(FrameSynchronousAdapter):
    def encode_audio(self, signals: list[Signal]) -> list[Tensor]:
        """Return the attended encoder frames of each of `signals`, without padding."""
        extract = partial(self.processor, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        output = self.network.encoder(**self.to_device(build_batch(signals, extract)))
        frame_counts = output.attention_mask.sum(1).tolist()
        return [
            frames[:frame_count][self.get_attended_frames(frame_count)]
            for frames, frame_count in zip(output.last_hidden_state, frame_counts, strict=True)
        ]


class ParakeetCtc(_Parakeet, Ctc):
    def compute_batch_logits(self, signals: list[Signal]) -> list[Tensor]:
        encodings = self.encode_audio(signals)
        return [self.network.ctc_head(frames[None])[0].float().cpu() for frames in encodings]


class ParakeetRnnt(_Parakeet):
    model_class_name = "AutoModelForRNNT"

    @property
    def durations(self) -> list[int]:
        """The frame counts by which a token can advance. A blank advances by at least 1."""
        return [0]

    def run_joint(self, states: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the token logits and duration logits of decoder `states` at encoder `frames`."""
        logits = self.network.joint(states, frames).float()
        return logits, torch.zeros_like(logits[:, :1])

    def transcribe(self, signals: list[Signal], language: str) -> list[str]:
        decode = partial(self.tokenizer.decode, group_tokens=False, skip_special_tokens=True)
        rows = self._search_greedy(self.encode_audio(signals))
        return [
            to_transcript(decode(tokens[:limit]).strip(), is_truncated=len(tokens) > limit)
            for tokens, limit in zip(rows, map(compute_token_limit, signals), strict=True)
        ]

    def _search_greedy(self, encodings: list[Tensor]) -> list[list[int]]:
        """Return the non-blank tokens of each of `encodings`.

        `generate` ignores `max_symbols_per_step` for TDT, so it can loop on one frame until a
        length limit that depends on the batch. It also cannot start from a subset of the frames.
        """
        network, config = self.network, self.network.config
        to_tensor = partial(torch.tensor, device=self.device)
        frames = network.encoder_projector(pad_sequence(encodings, batch_first=True))
        frame_counts, durations = to_tensor(list(map(len, encodings))), to_tensor(self.durations)
        indexes, symbol_counts = torch.zeros_like(frame_counts), torch.zeros_like(frame_counts)
        blank, cache, steps = config.blank_token_id, ParakeetRNNTDecoderCache(config), []
        tokens = torch.full_like(frame_counts, blank)
        while (is_active := indexes < frame_counts).any():
            states = network.decoder(tokens[:, None], cache=cache)[:, 0]
            current_frames = frames[range(len(frames)), indexes.minimum(frame_counts - 1)]
            token_logits, duration_logits = self.run_joint(states, current_frames)
            tokens = token_logits.argmax(-1).where(is_active, blank)
            must_advance = (tokens == blank) | (symbol_counts + 1 >= config.max_symbols_per_step)
            advances = durations[duration_logits.argmax(-1)].maximum(must_advance.long())
            indexes, symbol_counts = indexes + advances, (symbol_counts + 1) * (advances == 0)
            steps.append(tokens)
        return [row[row != blank].tolist() for row in torch.stack(steps, dim=1).cpu()]

    def compute_losses(self, signal: Signal, language: str, texts: SegmentedTexts) -> SegmentLosses:
        """Return the segment losses of `texts`, marginalized over all transducer alignments."""
        frames, losses = self.network.encoder_projector(self.encode_audio([signal])[0]), []
        for segments in texts:
            tokens, offsets = self.tokenize_text(segments, language)
            scores = score_transducer_prefixes(self._build_lattice(frames, tokens), self.durations)
            losses.append(compute_segment_losses(segments, offsets, *scores))
        return losses

    def _build_lattice(self, frames: Tensor, tokens: list[int]) -> TransducerLattice:
        """Run the joint network frame by frame, since the logits of all frames can take 10 GB."""
        blank = self.network.config.blank_token_id
        input_ids = torch.tensor([blank, *tokens], device=self.device)
        states, rows = self.network.decoder(input_ids[None])[0], []
        for frame in frames:
            token_scores, duration_scores = (
                x.log_softmax(-1) for x in self.run_joint(states, frame)
            )
            label_scores = token_scores[range(len(tokens)), input_ids[1:]]
            rows.append((token_scores[:, blank].clone(), label_scores, duration_scores.T))
        columns = zip(*rows, strict=True)
        return TransducerLattice(*(torch.stack(c).cpu().double().numpy() for c in columns))


class ParakeetTdt(ParakeetRnnt):
    model_class_name = "AutoModelForTDT"

    @property
    def durations(self) -> list[int]:
        return list(self.network.config.durations)

    def run_joint(self, states: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits, vocabulary_size = (
            super().run_joint(states, frames)[0],
            self.network.config.vocab_size,
        )
        return logits[:, :vocabulary_size], logits[:, vocabulary_size:]
