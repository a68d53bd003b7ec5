# Is the switch one direction in the encoder? Each steered condition gets a random control.
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
conditions:
  generic-voice: [{revoice: {speaker: generic}}]
  removed: [{steer: {direction: original - generic-voice, layer: [12, 24, 37]}}]
  added:
    - revoice: {speaker: generic}
    - steer: {direction: original - generic-voice, action: add, layer: 37, strength: [1, 3]}
models: [CohereLabs/cohere-transcribe-03-2026]
hypotheses:
  - {name: removing it turns it off, metric: accept_ref, expect: "removed+random[layer=37] > removed[layer=37]"}
  - {name: adding it turns it on, metric: accept_ref, expect: "added[strength=3] > added+random[strength=3]"}
