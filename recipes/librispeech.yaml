# Masks, crops, appended speech and new voices on LibriSpeech test-clean.
corpus:
  dataset: openslr/librispeech_asr
  config: clean
  split: test
  licence: LibriSpeech (Panayotov, Chen, Povey, Khudanpur), CC BY 4.0
probes: [masked-number, spelling]
pools:
  conversation:
    {dataset: edinburghcstr/ami, config: ihm, limit: 2000, licence: "AMI (Carletta et al.), CC BY 4.0"}
  fresh: data/fresh    # supply your own: speakers recorded after the models were trained
conditions:
  masked: [silence]
  cropped: [silence, crop]
  with-chat: [silence, {append: {pool: conversation, seconds: 8}}]
  same-voice: [{revoice: {speaker: same}}, silence]
  fresh-voice: [{revoice: {speaker: fresh, pool: fresh}}, silence]
  generic-voice: [{revoice: {speaker: generic}}, silence]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
