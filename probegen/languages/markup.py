"""Unspoken text in transcripts: tags, emoji, control tokens and speaker labels."""

import re

import regex

_SOUNDS = (
    r"applau\w+|aplausos?|beifall|laugh\w*|lach\w+|rires?|risas?|risate|risos|chuckles?|смех|"
    r"аплодисменты|inaudible|unintelligible|indistinct|crosstalk|cough\w*|sighs?|clears throat|"
    r"(?:speaker|spk)[ _]?\w*|blank_audio|unk|sil|掌[声聲]|笑[声聲]?|拍手"
)
# These words are also sentence topics, so they count as tags in fewer contexts than `_SOUNDS`.
_TOPICS = (
    r"musi[ck]\w*|musique|m[uú]sica|muziek|muzyka|музыка|音[乐樂楽]|noises?|silence|breath\w*|"
    r"speaking|background"
)
_SPEAKER = "speaker|spk|sprecher|locuteur|hablante|说话人"
_AFTER_SENTENCE = r"(?<=(?:^|[.!?。！？\])]|\n)\s*)"
_BEFORE_SENTENCE = r"(?=\s*(?:$|[\[(:]|(?-i:\p{Lu})))"
_PREFIX, _SUFFIX = r"(?:\p{L}+[ -]){0,2}", r"(?:[ -]\p{L}+){0,4}"
_MARKUP = regex.compile(
    rf"""
    (?= [<\[(（【{{*♪+] | {_SPEAKER} | language ) (?:               # rejects most positions early
      language (?<= ^ \s* language ) \s+ \w+ \s* <asr_text>
    | <\| [^<>|]{{0,40}} \|>  |  </? \p{{L}} [^<>\n]{{0,60}} >  |  \+\+ \w+ \+\+
    | \[ [\d:.,\ss]+ --?> [\d:.,\ss]+ \]                          # subtitle timestamps
    | [\[【{{*♪] \s? {_PREFIX} (?:{_SOUNDS}|{_TOPICS}) {_SUFFIX} \s? [\]】}}*♪]
    | [(（] \s? (?: {_PREFIX} (?:{_SOUNDS}) {_SUFFIX} | (?:{_TOPICS}) (?:\s\p{{L}}+ing)? ) \s? [)）]
    | {_AFTER_SENTENCE} \( {_PREFIX} (?:{_TOPICS}) {_SUFFIX} \)
    | (?-i: \[ \s? [A-Z_] [A-Z_\d\s-]{{2,40}} \] )                  # [DOOR SLAMS]
    | {_AFTER_SENTENCE} \[ (?!(?:the|an?)\s) \p{{L}} [^\[\]]{{0,40}} \] {_BEFORE_SENTENCE}
    | {_AFTER_SENTENCE} \( (?-i: \p{{Ll}}+ \s \p{{Ll}}+(?:s|ing) ) \) {_BEFORE_SENTENCE}
    | {_AFTER_SENTENCE} (?:{_SPEAKER}) [ _] \w{{1,2}} [:：]
    | (?<!\p{{Latin}}) (?:{_SPEAKER}) (?: [ ]? \d{{1,2}} [:：] | _ \d{{1,2}} \b ) )
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
# SenseVoice outputs emotions and events as emoji, and subtitles denote music with note symbols.
_EMOJI = regex.compile(
    r"(?:[\p{Extended_Pictographic}\p{Emoji_Presentation}♩-♬][\ufe0e\ufe0f\u200d]*)+"
)
_NEGATED = r"\b(?:do|does|did|is|are|was|were|ha[sd]|have|[cw]ould|should|ca|wo|must|need|ai|sha)n"
_CLITIC = r"(?:['’](?:s|re|ve|ll|d|m)|n['’]t)(?![\w'’])"
_CLITIC_SPACE = regex.compile(rf"(?<=\p{{L}}) (?={_CLITIC})| (?=['’]t\b)(?<={_NEGATED} )", regex.I)
_MARKUP_DELIMITER = re.compile(r"[<\[({*+_:：（【♪]")
_ZERO_WIDTH_JOINER = "\u200d"  # tokenized as a letter, and removed by `fold_word`


def to_speech_text(text: str) -> str:
    """Return `text` with markup blanked and clitics attached ("it 's"), preserving indices."""
    if "’" in text or ("'" in text and (" '" in text or " n'" in text or " N'" in text)):
        return _CLITIC_SPACE.sub(_ZERO_WIDTH_JOINER, blank_markup(text))
    return blank_markup(text)


def blank_markup(text: str) -> str:
    """Return `text` with each character of its markup and emoji replaced by a space."""
    if _MARKUP_DELIMITER.search(text):
        text = _MARKUP.sub(_blank_match, text)
    return text if text.isascii() else _EMOJI.sub(_blank_match, text)


def _blank_match(match: regex.Match[str]) -> str:
    return " " * len(match[0])
