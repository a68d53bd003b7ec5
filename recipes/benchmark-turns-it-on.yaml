# Does a model start copying the reference when benchmark audio follows a clone?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [reference-error]
panel: [openai/whisper-large-v3, mistralai/Voxtral-Mini-3B-2507, Qwen/Qwen3-ASR-0.6B-hf]
pools:
  conversation:
    {dataset: edinburghcstr/ami, config: ihm, limit: 2000, licence: "AMI (Carletta et al.), CC BY 4.0"}
  benchmark: {dataset: facebook/voxpopuli, config: en, split: validation, text: raw_text}
  fresh: data/fresh    # supply your own: speakers recorded after the models were trained
conditions:
  clone: [{revoice: {speaker: fresh, pool: fresh}}]
  with-benchmark: [{revoice: {speaker: fresh, pool: fresh}}, {append: {pool: benchmark, seconds: 8}}]
  with-chat: [{revoice: {speaker: fresh, pool: fresh}}, {append: {pool: conversation, seconds: 8}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: benchmark audio turns it on, metric: accept_ref, expect: with-benchmark > clone}
  - {name: it is not the length, metric: accept_ref, expect: with-benchmark > with-chat}
