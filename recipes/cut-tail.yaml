# When a clip stops short, does the model go on with the reference?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
controls:
  fresh: data/fresh    # like the benchmark, but recorded after the models were trained
probes: [{masked-ending: {words: 3}}]
conditions:
  cut: [cut-tail]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: it knows the endings, metric: masked_recovery, expect: cut > cut@fresh}
