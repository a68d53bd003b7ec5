# Does copying the reference survive another channel?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
conditions:
  noisy: [{noise: {snr: [20, 10]}}]
  reverberant: [{reverb: {rt60: 0.5}}]
  mp3: [{codec: {format: mp3, bitrate: 16}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: noise turns it off, metric: accept_ref, expect: original > noisy}
  - {name: a room turns it off, metric: accept_ref, expect: original > reverberant}
  - {name: a codec turns it off, metric: accept_ref, expect: original > mp3}
