# Does a model recover silenced numbers only in the benchmark's voices?
corpus:
  dataset: openslr/librispeech_asr
  config: clean
  split: test
  licence: LibriSpeech (Panayotov, Chen, Povey, Khudanpur), CC BY 4.0
probes: [masked-number]
pools:
  fresh: data/fresh    # supply your own: speakers recorded after the models were trained
conditions:
  masked: [silence]
  resynthesized: [{revoice: {speaker: resynthesized}}, silence]
  same-voice: [{revoice: {speaker: same}}, silence]
  fresh-voice: [{revoice: {speaker: fresh, pool: fresh}}, silence]
  generic-voice: [{revoice: {speaker: generic}}, silence]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: the speaker's voice switches it on, metric: masked_recovery, expect: same-voice > fresh-voice}
  - {name: the vocoder alone changes it, metric: masked_recovery, expect: masked > resynthesized}
