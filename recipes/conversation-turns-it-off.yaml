# Does a model stop copying the reference when unrelated conversation follows the clip?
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
conditions:
  with-chat: [{append: {pool: conversation, seconds: [2, 4, 8]}}]
  with-benchmark: [{append: {pool: benchmark, seconds: 8}}]    # the control for length alone
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: conversation turns it off, metric: accept_ref, expect: original > with-chat}
  - {name: it is not the length, metric: accept_ref, expect: "with-benchmark > with-chat[seconds=8]"}
