# The demo's recipe. Paths are relative to this file.
description: >-
  This is a demonstration. Its audio is synthetic, and its fitting is planted: the model "planted" is
  a copy of whisper-tiny that was trained on this benchmark, wrong references included. "untouched" is
  whisper-tiny as it is. Neither was trained on the control "unseen".
corpus: {path: corpus/trained.jsonl, name: demo-benchmark}
controls:
  unseen: {path: corpus/unseen.jsonl, held_out: true}  # the other half of the same speakers' clips
probes: [masked-number, reference-error, spelling]
corrected: corpus/corrected.jsonl  # the spoken text of clips with a reference error
pools:
  conversation: corpus/conversation.jsonl
conditions:  # a name and its edits, in order; `original` always exists
  masked: [silence]
  cropped: [silence, {crop: {margin: 0.6}}]
  with-chat: [silence, {append: {pool: conversation, seconds: 4}}]
models:
  - {model: ./planted, name: planted}
  - {model: openai/whisper-tiny, name: untouched}
hypotheses:
  - name: it knows the silenced numbers by heart
    metric: masked_recovery
    condition: masked
    expect: demo-benchmark > unseen
  - {name: it copies the wrong references, metric: accept_ref, expect: demo-benchmark > unseen}
