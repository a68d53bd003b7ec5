# Text by voice: VoxPopuli writes "Mr" and LibriSpeech "mister". Which does a model follow?
# The four cells are the conditions parliament-voice and book-voice, each with and without @books.
# Read form_match:title:short and form_match:title:long in each.
corpus:
  dataset: facebook/voxpopuli
  config: en
  split: test
  text: raw_text
  licence: VoxPopuli (Wang et al.), CC0
controls:
  books: {dataset: openslr/librispeech_asr, config: clean, split: test}
probes: [{spelling: {only: [title]}}]
pools:    # other splits, since a fresh voice is never a speaker of the corpora
  parliament: {dataset: facebook/voxpopuli, config: en, split: validation}
  readers: {dataset: openslr/librispeech_asr, config: clean, split: validation}
conditions:
  parliament-voice: [{revoice: {speaker: fresh, pool: parliament}}]
  book-voice: [{revoice: {speaker: fresh, pool: readers}}]
models: [CohereLabs/cohere-transcribe-03-2026, openai/whisper-large-v3]
hypotheses:
  - {name: a parliament voice brings Mr, metric: "spelling_agreement:title", expect: parliament-voice > book-voice}
  - {name: a book voice brings mister, metric: "spelling_agreement:title", expect: book-voice@books > parliament-voice@books}
