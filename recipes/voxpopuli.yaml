# Masks, crops, appended speech and new voices on the VoxPopuli test set.
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [masked-number, reference-error, spelling]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
pools:
  conversation:
    {dataset: edinburghcstr/ami, config: ihm, limit: 2000, licence: "AMI (Carletta et al.), CC BY 4.0"}
  fresh: data/fresh    # supply your own: speakers recorded after the models were trained
conditions:
  masked: [silence]
  masked-cropped: [silence, crop]
  masked-with-chat: [silence, {append: {pool: conversation, seconds: 8}}]
  cropped: [crop]
  with-chat: [{append: {pool: conversation, seconds: 8}}]
  same-voice: [{revoice: {speaker: same}}]
  fresh-voice: [{revoice: {speaker: fresh, pool: fresh}}]
  generic-voice: [{revoice: {speaker: generic}}]
  masked-generic-voice: [{revoice: {speaker: generic}}, silence]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
