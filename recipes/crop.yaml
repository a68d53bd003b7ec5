# How much context does recovery need, and is it more on the benchmark than on fresh speech?
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
controls:
  fresh: data/fresh    # supply your own: clips with text, recorded after the models were trained
probes: [masked-number]
conditions:
  masked: [silence]
  cropped: [silence, {crop: {margin: [0.5, 1, 2, 4]}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: context helps recovery, metric: masked_recovery, expect: masked > cropped}
  - name: more so on the benchmark
    metric: masked_recovery
    expect: "masked - cropped[margin=1] > masked@fresh - cropped[margin=1]@fresh"
