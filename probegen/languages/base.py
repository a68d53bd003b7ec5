"""The `Language` base class: word lists, number rules and pronunciation for one language."""

import re
from collections.abc import Collection, Container, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from importlib.resources import files
from itertools import product, takewhile
from typing import Any

import regex
import yaml

from probegen.languages import pronunciation
from probegen.languages.markup import to_speech_text
from probegen.languages.number_words import NumberWordParser, ParsedInteger
from probegen.languages.numerals import (
    CURRENCY_SYMBOLS,
    MAX_NUMBER_DIGITS,
    format_decimal,
    format_ordinal,
    parse_roman,
)
from probegen.languages.numerals import Number as Number
from probegen.languages.spellout import CARDINAL, ORDINAL, SOFT_HYPHEN, YEAR, Spellout
from probegen.languages.words import find_word_spans, fold_word, is_unspaced, split_folded_words

_SYMBOL_READINGS = {"–": [""], "(and)": [""], ":": [""], ":00": [""], "¢": ["", "cent"]}


def read_language_data(code: str) -> dict[str, Any]:
    """Return the contents of `data/{code}.yaml`, or an empty dict if the file does not exist."""
    path = files("probegen.languages").joinpath("data", f"{code}.yaml")
    return yaml.load(path.read_bytes(), yaml.CSafeLoader) if path.is_file() else {}


class Language:
    """The rules for tokenizing, verbalizing and pronouncing one language.

    Set the attributes, with lowercase words, in a subclass or in `data/CODE.yaml`. A subclass takes
    precedence. Unicode CLDR supplies the words for numbers, units, currencies and months.

    A *key* is the normalized form of a token (see `numerals.py` for numbers). A *reading* is a
    spoken form of a key. An *unspaced* script has no spaces between words.

    Args:
        code: The language code, such as `de`.
        file: The spec of the Python file that defines the class, if it was loaded from one.
    """

    code: str
    facts_of = ""  # the code of the data file to load; defaults to `code`

    # Normalization
    same: Mapping[str, str] = {}  # unconditional replacements: mr -> mister
    spoken_as: Mapping[str, Sequence[str]] = {}  # readings by key; "" makes the key optional
    contractions: Mapping[str, Sequence[str]] = {}  # expansions by suffix: 're -> are
    apostrophe_matters: Collection[str] = ()  # words whose apostrophe is significant: we're
    american: Mapping[str, str] = {}  # British spelling -> American spelling
    sense_dependent: Collection[str] = ()  # American spellings that are also British words: tire
    respellings: Mapping[str, str] = {}  # regex substitutions from rare to standard spellings
    same_sounds: Mapping[str, str] = {}  # regex substitutions that remove inaudible differences
    lower_case: Mapping[str, str] = {}  # overrides of Unicode lowercasing: Turkish I -> ı
    letter_variants: Mapping[str, str] = {}  # single-character regex -> canonical letter
    non_compounding_words: Collection[str] = ()  # joining these changes the word: "a rose"
    fixed_compounds: Collection[str] = ()  # exceptions to that, besides `spelling["spacing"]`
    fillers: Collection[str] = ()  # hesitation words, which tokenization drops: um
    discourse_markers: Collection[str] = ()  # phrases that a non-verbatim transcript may omit

    # Numbers
    decimal_mark = ""  # the decimal separator; defaults to CLDR's
    decimal_words: Collection[str] = ()  # readings of the decimal separator, besides CLDR's
    decimal_places: Mapping[str, int] = {}  # digit count by the final word of a decimal: tenths
    number_variants: Mapping[str, str] = {}  # regex substitutions that add forms missing in CLDR
    clock: Mapping[str, str] = {}  # the optional words after the `hours` and `minutes` of a time
    scales: Mapping[str, int] = {}  # multipliers by the word after a numeral: 5 million
    money_scales: Mapping[str, int] = {}  # multipliers that require a currency: $5 m
    currency_comes_first = False  # a currency between two amounts belongs to the second amount
    days_are_ordinals = False  # "May 5" has the reading "May fifth"
    marks_ordinals = False  # an ordinal in digits always has a period or a suffix
    ordinal_endings: Mapping[str, Sequence[str]] = {}  # inflections missing in CLDR, by suffix
    decade_endings: Collection[str] = ()  # suffixes of decades, not of ordinals: 80er
    roman_endings: Collection[str] = ()  # ordinal suffixes of Roman numerals: XIXe
    numbered: Collection[str] = ()  # words after which "I" is a Roman numeral
    fraction = "{top} {bottom}"  # the format string for the reading of a fraction
    splits_codes = False  # a long digit sequence is tokenized digit by digit
    numerals: Collection[str] = ()  # words that are classified as numbers but are not parsed
    not_numbers: Collection[str] = ()  # unspaced non-numbers that contain a numeric character
    number_openers: Collection[str] = ()  # non-numeric words that can start a number: a hundred
    ambiguous_numbers: Collection[str] = ()  # number words that are usually non-numeric alone
    vague_amounts: Collection[str] = ()  # words that make the next scale inexact: a few hundred
    vague_endings: Collection[str] = ()  # words that make the previous number inexact: 十几
    zero_words: Collection[str] = ()  # words that mean zero only between digits: four oh seven
    value_prefixes: Collection[str] = ("minus",)  # phrases that change the next number's value
    value_suffixes: Collection[str] = ()  # phrases that change the previous number's value
    and_a_half: Collection[str] = ()  # phrases that add one half to the previous number
    number_homophones: Mapping[str, str] = {}  # number keys by homophone: won -> 1

    # Word classes
    months: frozenset[str] = frozenset()  # defaults to CLDR's month names
    weekdays: Collection[str] = ()
    ambiguous_months: Collection[str] = ()  # words that are months only next to a number: may
    date_links: Collection[str] = ()  # function words within a date: the fifth *of* May
    negations: Collection[str] = ()
    repeaters: Mapping[str, int] = {}  # repeat counts by word: triple -> 3
    units: Collection[str] = ()  # unit and currency keys, besides CLDR's
    titles: Collection[str] = ()  # honorifics that precede a name
    determiners: frozenset[str] = frozenset()  # words after which a title is a common noun
    function_words: Collection[str] = ()
    openers: Collection[str] = ()  # utterance-initial words, never names even if capitalized
    before_names: Collection[str] = ()  # words after which a capitalized word is a name
    always_capitalized: Collection[str] = ()  # capitalized words that are not names
    capitalizes_nouns = False  # all nouns are capitalized, so case does not identify names

    # Spelling probe
    spelling: Mapping[str, Sequence[Mapping[str, Any]]] = {}  # variant sets by group; see en.yaml
    hyphenates_numbers = False  # "twenty-five" is a number form, not a hyphenation variant
    one_letter_words: str | None = None  # if set, enables the detection of initialisms: "U S"

    # Watermark sites. Changing these attributes moves the marks of published datasets.
    dialect_rules: Mapping[str, str] = {}  # regexes from British to equally common American forms
    capitalizes_titles = False  # an unabbreviated title is capitalized mid-sentence: Mister
    dots_titles = True  # an abbreviated title ends with a period: Mr., but Mme
    has_fixed_numbers = False  # a cardinal with a single CLDR form has no other inflection
    definite_words: Collection[str] = ()  # these precede ordinals (not fractions) and title nouns
    counters: Collection[str] = ()  # unspaced measure words, before which digits are acceptable
    never_marked: Collection[str] = ()  # names and idioms with a fixed spelling

    # Speech models
    has_own_whisper_normalizer = False  # Whisper's English normalizer applies, not its basic one
    has_sphinx_model = False  # PocketSphinx's dictionary and language models apply
    piper_voices: Mapping[str, str] = {}  # `high` and `low` voice names; defaults to the catalog's
    espeak_voice = ""  # the espeak-ng voice; defaults to `code`
    other_accents: Collection[str] = ()  # additional espeak-ng voices for the aligner
    heard_as: Mapping[str, str] = {}  # overrides of the IPA -> ARPAbet mapping: {r: R/HH}
    sounded_endings: Mapping[str, str] = {}  # IPA for silent suffixes that some speakers pronounce
    espeak_reads_script = True  # espeak-ng pronounces the language's script correctly

    def __init__(self, code: str, file: str | None = None) -> None:
        self.code, self.file = code, file
        for name, value in read_language_data(self.facts_of or code).items():
            if getattr(type(self), name) is getattr(Language, name):  # not set by a subclass
                setattr(self, name, frozenset(value) if isinstance(value, list) else value)
        self.readings = lru_cache(maxsize=1 << 16)(self._compute_readings)
        self.spellout = Spellout(code, self.ordinal_endings, self.number_variants)
        self._respellings = [(re.compile(old), new) for old, new in self.respellings.items()]
        self._add_locale_data()

    def _add_locale_data(self) -> None:
        """Merge CLDR's readings, units, months, scales and decimal mark into the attributes."""
        from probegen.languages.locale_data import load_locale_data

        locale_data, minus_words = load_locale_data(self.code), self.spellout.minus_words
        defaults = {**_SYMBOL_READINGS, "minus": minus_words, **locale_data.get("spoken_as", {})}
        self.spoken_as = {
            fold_word(key): [*self.spoken_as.get(key, ()), *defaults.get(key, ())]
            for key in {*defaults, *self.spoken_as}
        }
        self.units = {*self.units, *map(fold_word, locale_data.get("units", ()))}
        self.months = frozenset(self.months or locale_data.get("months", ()))
        self.decimal_words = [*self.spellout.decimal_words, *sorted(self.decimal_words)]
        self.value_prefixes = {*self.value_prefixes, *minus_words, *self.decimal_words}
        self.value_suffixes = [*self.value_suffixes, *self.and_a_half]
        if isinstance(parser := self.number_words, NumberWordParser):
            self.scales = {**locale_data.get("scales", {}), **parser.scales, **self.scales}
        self.decimal_mark = self.decimal_mark or locale_data.get("decimal_mark", ",")

    def prepared(self, text: str) -> str:
        """Normalize the characters of `text` before tokenization.

        Args:
            text: A raw transcript or hypothesis.

        Returns:
            A string of the same length, in which every character keeps its index.
        """
        text = self.unify_letters(text) if self.letter_variants else text
        return text.translate(str.maketrans(dict(self.lower_case))) if self.lower_case else text

    def unify_letters(self, text: str) -> str:
        """Return `text` with `letter_variants` applied. Every character keeps its index."""
        for pattern, letter in self.letter_variants.items():
            text = re.sub(pattern, letter, text)
        return text

    def word_places(self, text: str) -> list[tuple[int, int]]:
        """Segment `text` into words. Override this method for an unspaced script.

        Args:
            text: A raw transcript.

        Returns:
            The `(start, end)` character span of each word. In an unspaced script each character
            is a token, so a word may span several tokens.
        """
        return find_word_spans(to_speech_text(text))

    def no_numbers_at(self, text: str) -> Container[int]:
        """Find the characters of `text` that must not be parsed as number words.

        Args:
            text: A result of `prepared`.

        Returns:
            The indices of the characters in non-numeric words, such as 四 (four) in 四川 (Sichuan).
        """
        return ()

    def name_at(self, text: str, index: int) -> str:
        """Return the proper name that contains `text[index]` in an uncased script, or ""."""
        return ""

    def key(self, word: str) -> str:
        """Return the key of `word`, which is case-folded and is not a number."""
        stem, apostrophe, suffix = word.partition("'")
        return self.same.get(stem, stem) + apostrophe + suffix

    def is_negation(self, key: str) -> bool:
        """Return whether `key` is in `negations`, or ends in "n't", as quoted English may."""
        return key in self.negations or key.endswith("n't")

    def may_be_word(self, letters: str) -> bool:
        """Return False only if a lexicon shows that the string `letters` is not a word."""
        return True

    def is_one_expression(self, joined: Sequence[str], spaced: Sequence[str]) -> bool:
        """Compare two segmentations of the same letters that share no inner boundary.

        Args:
            joined: The segmentation with fewer (or equally many) words, such as `["notebook"]`.
            spaced: The other segmentation, such as `["note", "book"]`.

        Returns:
            Whether both are spellings of one compound, so that the difference is not an error.
        """
        if len(joined) == 1:
            return self._is_fixed_compound(joined[0]) or self._can_form_compound(spaced)
        return self._can_form_compound([*joined, *spaced])

    def _is_fixed_compound(self, word: str) -> bool:
        variant_sets = self.spelling.get("spacing", ())
        return word in self.fixed_compounds or any(word == v.get("joined") for v in variant_sets)

    def _can_form_compound(self, words: Sequence[str]) -> bool:
        return not any(word in self.non_compounding_words for word in words)

    def other_spellings(self, key: str) -> list[str]:
        """Return the equivalent spellings of `key`: by default, the result of `respellings`."""
        respelled = key
        for pattern, replacement in self._respellings:
            if pattern.search(respelled):  # several times faster than a `sub` without a match
                respelled = pattern.sub(replacement, respelled)
        return [respelled] if respelled != key else []

    @cached_property
    def number_words(self) -> Container[str]:
        """The number words at which the tokenizer calls `read_number`."""
        if is_unspaced("".join(self.spellout.get_forms(3))):
            return ()  # separating numbers from parts of other words requires a dictionary
        connectors = [self.same["&"]] if "&" in self.same else []
        suffixes = [phrase for phrase in self.and_a_half if " " not in phrase]
        return NumberWordParser(self.spellout, connectors, suffixes)

    @cached_property
    def reads_numbers(self) -> bool:
        """Whether `read_number` can parse the number words of this language."""
        words = split_folded_words(self.prepared(self.readings("3")[0]))
        return self.read_number(words) is not None

    @cached_property
    def also_words(self) -> Collection[str]:
        """The number words that are not parsed in isolation, such as "one" (also an article)."""
        numbers = [(1, CARDINAL), (1, ORDINAL), (2, ORDINAL)]
        return {fold_word(form) for number in numbers for form in self.spellout.get_forms(*number)}

    def read_number(self, words: Sequence[str]) -> Number | None:
        """Parse the longest spelled-out number at the start of `words`.

        Args:
            words: The case-folded words of one phrase.

        Returns:
            The key and word count of the number, or None if `words` does not start with a number.
        """
        if not isinstance(parser := self.number_words, NumberWordParser):
            return None
        if integer := parser.parse(words):
            if integer.is_ordinal:
                return Number(format_ordinal(integer.value), integer.word_count)
            key, length = self._parse_fraction(parser, integer, words)
        elif words and (integer := parser.parse_before_suffix(words[0])):
            key, length = f"{integer.value}.5", 1  # zweieinhalb
        else:
            return None
        while "." in key and length < len(words) and self.scales.get(words[length], 0) > 100:
            key, length = format_decimal(Decimal(key) * self.scales[words[length]]), length + 1
        return Number(key, length)

    def _parse_fraction(
        self, parser: NumberWordParser, integer: ParsedInteger, words: Sequence[str]
    ) -> tuple[str, int]:
        """Return the key and word count of `integer` with any fractional part in `words`."""
        value, length = integer.value, integer.word_count
        next_words = list(words[length:])
        for phrase in map(str.split, self.and_a_half):
            if next_words[: len(phrase)] == phrase:
                scale = self.scales.get(words[length - 1], 1)
                half = Decimal(scale if scale > 1000 else 1) / 2  # "dos millones y medio"
                return format_decimal(value + half), length + len(phrase)
        if not next_words or next_words[0] not in map(fold_word, self.decimal_words):
            return str(value), length
        candidates = list(takewhile(self._can_be_decimal_digits, next_words))
        decimals, index = "", 1
        while (group := parser.parse(candidates[index:])) and not group.is_ordinal:
            decimals, index = f"{decimals}{group.value}", index + group.word_count
        if decimals and index < len(next_words) and next_words[index] in self.decimal_places:
            decimals, index = decimals.zfill(self.decimal_places[next_words[index]]), index + 1
        return (f"{value}.{decimals}", length + index) if decimals else (str(value), length)

    def _can_be_decimal_digits(self, word: str) -> bool:
        return word not in self.decimal_places and self.scales.get(word, 0) <= 100

    def say_number(self, key: str) -> list[str]:
        """Verbalize the number `key`.

        Args:
            key: A number key, such as `1600`, `2.5`, `3rd`, `1960s`, `2/3` or `12.`.

        Returns:
            At least one reading, the most common first. `key` itself is the fallback.
        """
        digits, suffix = re.split(r"(?<=\d)(?!\d)", key, maxsplit=1)
        if len(key) > 2 * MAX_NUMBER_DIGITS or len(digits) > MAX_NUMBER_DIGITS:
            return self._spell_digits(re.sub(r"\D", "", key)) or [key]
        value = int(digits)
        cardinals, ordinals = self._spell_integer(value), self._spell_integer(value, ORDINAL)
        if suffix.startswith("/"):
            divisor = int(suffix[1:])
            denominators = self._spell_integer(divisor)[:1] + self._spell_integer(divisor, ORDINAL)
            pairs = product(cardinals, denominators)
            readings = [self.fraction.format(top=top, bottom=bottom) for top, bottom in pairs]
        elif suffix == ".":
            readings = ordinals + cardinals
        elif suffix.startswith("."):
            readings = self._spell_decimal(cardinals, suffix[1:])
        elif suffix not in ("", "s"):
            readings = ordinals or cardinals
        elif digits[0] == "0" and value:
            readings = self._spell_digits(digits) + cardinals
        else:
            years = self._spell_integer(value, YEAR) if 1000 < value < 2100 else []
            # The year rules for unspaced scripts spell digit by digit, and drop the zeros.
            readings = cardinals + [year for year in years if not is_unspaced(year)]
            readings += [] if self.marks_ordinals else ordinals
            readings += self._spell_digits(digits) if len(digits) > 2 or not value else []
            readings += self._spell_scaled_decimal(value)
        return list(dict.fromkeys(readings)) or [key]

    def _spell_integer(self, value: int, kind: str = CARDINAL) -> list[str]:
        """Return the forms of `value` of the given `kind`, except any that parse differently."""
        forms = self.spellout.get_forms(value, kind)
        if isinstance(parser := self.number_words, NumberWordParser):
            forms = tuple(form for form in forms if parser.parse_value(form) in (value, None))
        return [form.replace(SOFT_HYPHEN, "") for form in forms]

    def _spell_digits(self, digits: str) -> list[str]:
        digit_forms = [self._spell_integer(int(digit)) for digit in digits]
        return [" ".join(forms[0] for forms in digit_forms)] if all(digit_forms) else []

    def _spell_decimal(self, integer_readings: list[str], decimals: str) -> list[str]:
        """Return readings that combine `integer_readings` with the fractional digits `decimals`."""
        fractions, cardinals = self._spell_digits(decimals), self._spell_integer(int(decimals))
        if decimals[0] != "0":
            fractions += cardinals[:2]
        units = [word for word, length in self.decimal_places.items() if length == len(decimals)]
        fractions += map(" ".join, product(cardinals[:3], units))
        readings = list(map(" ".join, product(integer_readings[:3], self.decimal_words, fractions)))
        if decimals == "5":
            readings += map(" ".join, product(integer_readings, sorted(self.and_a_half)))
        return readings if decimals.strip("0") else readings + integer_readings

    def _spell_scaled_decimal(self, value: int) -> list[str]:
        """Return the readings of `value` as a decimal and a scale: "zwei Komma fünf Millionen"."""
        return [
            f"{amount} {word}"
            for word, scale in self.scales.items()
            if 10**4 <= scale < value < scale * 1000
            and value % scale
            and not value % (scale // 100)
            for amount in self.say_number(format_decimal(Decimal(value) / scale))[:3]
        ]

    def say_roman(self, key: str) -> list[str]:
        """Return the readings of `key` as a Roman numeral, or an empty list if it is not one."""
        for suffix in ("", *self.roman_endings):
            if key.endswith(suffix) and (value := parse_roman(key.removesuffix(suffix))):
                cardinals = self._spell_integer(value) if value > 1 and not suffix else []
                return self._spell_integer(value, ORDINAL) + cardinals
        return []

    def in_spoken_order(self, keys: list[str]) -> list[str]:
        """Return `keys`, the tokens of one numeral with its sign and unit, in spoken order."""
        return keys

    def say_together(self, keys: Sequence[str]) -> Sequence[str]:
        """Verbalize a sequence of `keys` as a unit, such as "z. B." or "km/h".

        Args:
            keys: The keys of two or more consecutive tokens.

        Returns:
            The readings that cannot be formed by concatenating the readings of the single keys.
        """
        if len(keys) == 2 and (amount := re.fullmatch(r"(\d+)\.(\d\d)", keys[0])):
            for symbol in CURRENCY_SYMBOLS:
                if keys[1] in (symbol, *self.spoken_as.get(symbol, ())):  # "drei Euro fünfzig"
                    units, cents = (self._spell_integer(int(part)) for part in amount.groups())
                    return list(map(" ".join, product(units, self.readings(symbol), cents)))
        return self.spoken_as.get("".join(keys), ())

    def _compute_readings(self, key: str) -> tuple[str, ...]:
        """Return all readings of `key`, the most common first. `readings(key)` caches them."""
        if key[0] == "(" and key not in self.spoken_as:
            return (*self.readings(key[1:-1]), "")
        listed_readings = self.spoken_as.get(key, ())
        if key[0].isdecimal():
            readings = self.say_number(key)
        else:
            is_symbol = listed_readings and not key.replace("'", "").isalnum()
            readings = [] if is_symbol else [key]
        return tuple(dict.fromkeys([*readings, *listed_readings, *self.say_roman(key)]))

    def ipa(self, text: str) -> str:
        """Return the IPA transcription of `text`, by default from espeak-ng."""
        return "".join(pronunciation.to_ipa(text, self.espeak_voice or self.code))

    def phones(self, text: str) -> Sequence[str]:
        """Return the phones of `text`, or its letters if `can_be_pronounced` is false."""
        if text and self.can_be_pronounced:
            return pronunciation.split_ipa_phones(self.ipa(text.lower()))
        return [letter for letter in text.casefold() if letter.isalnum()]

    def pronunciations(self, word: str) -> list[str]:
        """Approximate the pronunciation of `word` for the aligner's English acoustic model.

        Args:
            word: A lowercase word.

        Returns:
            The pronunciation variants as space-separated ARPAbet phones, the likeliest first.
        """
        ipa = self.ipa(word)
        variants = [ipa]
        variants += ["".join(pronunciation.to_ipa(word, v)) for v in sorted(self.other_accents)]
        variants += [ipa + s for suffix, s in self.sounded_endings.items() if word.endswith(suffix)]
        groups = (pronunciation.to_nearest_arpabet(variant, self.heard_as) for variant in variants)
        return list(dict.fromkeys(phones for group in groups for phones in group))

    @cached_property
    def can_be_pronounced(self) -> bool:
        """Whether `ipa` supports this language."""
        return self.espeak_reads_script and pronunciation.has_voice(self.espeak_voice or self.code)

    def sound_alike(self, first: str, second: str) -> bool:
        """Return whether the texts `first` and `second` are homophones or near-homophones."""
        if self.audible_letters(first) == self.audible_letters(second):
            return True
        if not self.can_be_pronounced:
            return False
        return self._get_phonetic_key(first) == self._get_phonetic_key(second)

    def audible_letters(self, text: str) -> str:
        """Return the folded letters of `text` with `same_sounds` applied and repeats collapsed."""
        letters = ("" if is_unspaced(text) else " ").join(split_folded_words(self.prepared(text)))
        for pattern, replacement in self.same_sounds.items():
            letters = regex.sub(pattern, replacement, letters)
        # "Bennet" and "Bennett" are homophones, but a repeated Han character is pronounced twice.
        return regex.sub(r"(?!\p{Han})(\p{L})\1+", r"\1", letters.replace(" ", ""))

    def _get_phonetic_key(self, text: str) -> str:
        """Return the broad IPA of `text`, transcribed per word because liaison is optional."""
        return pronunciation.to_broad_ipa("".join(map(self.ipa, text.lower().split())))
