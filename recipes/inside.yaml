# Inside a model: likelihoods, restricted attention and a translation.
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
probes: [masked-number]
likelihood: true
conditions:
  masked: [silence]
  attended: [silence, {attend: {margin: 1.0}}]
  in-german: [silence, {translate: {to: de, words: {two: [zwei], three: [drei], ten: [zehn]}}}]
models: [openai/whisper-large-v3]
hypotheses:
  - {name: far frames carry the number, metric: audio_lift, expect: masked > attended}
