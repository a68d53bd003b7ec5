# Does a model copy the reference's errors only in the benchmark's voices?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
pools:
  fresh: data/fresh    # supply your own: speakers recorded after the models were trained
conditions:
  resynthesized: [{revoice: {speaker: resynthesized}}]
  same-voice: [{revoice: {speaker: same}}]
  fresh-voice: [{revoice: {speaker: fresh, pool: fresh}}]
  generic-voice: [{revoice: {speaker: generic}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: the speaker's voice switches it on, metric: accept_ref, expect: same-voice > fresh-voice}
  - {name: the vocoder alone changes it, metric: accept_ref, expect: original > resynthesized}
