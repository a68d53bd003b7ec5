# Was a model trained on a set that you marked, and does that show without the context too?
corpus: marked/manifest.jsonl
probes: [{marks: {key: secret.key}}]
likelihood: true
conditions:
  cropped: [crop]
models: [openai/whisper-large-v3]
