# Does copying the reference need one band, the speakers' pitch, or the benchmark's own channel?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
pools:
  audiobooks: {dataset: openslr/librispeech_asr, config: clean, split: test, limit: 200}
conditions:
  narrow: [{bandpass: {low: 0, high: [2000, 4000]}}]
  moved: [{pitch: {semitones: [-5, 0, 5]}}]    # 0 shows what the vocoder alone does
  other-channel: [{rechannel: {pool: audiobooks}}]
  other-voice: [{revoice: {speaker: fresh, pool: audiobooks}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: it needs the high band, metric: accept_ref, expect: original > narrow}
  - {name: it needs the pitch, metric: accept_ref, expect: "moved[semitones=0] > moved[semitones=-5]"}
  - {name: it needs the channel, metric: accept_ref, expect: original > other-channel}
