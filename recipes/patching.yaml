# Does the context reach the target through the encoder, or through the decoder?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
conditions:
  patched: [{patch: {layer: [12, 24, -1]}}]    # the target's frames lose their context
  attended: [attend]                           # the decoder loses it
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: unspoken words sit in the encoder, metric: "accept_ref:deletion", expect: original > patched}
  - {name: omissions sit in the decoder, metric: "accept_ref:insertion", expect: original > attended}
