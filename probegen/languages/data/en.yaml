# English. `Language` documents each key. Quote any word that YAML would not parse as a string.

has_own_whisper_normalizer: true
has_sphinx_model: true
piper_voices: {high: en_US-ljspeech-medium, low: en_US-john-medium}
espeak_voice: en-us

decimal_mark: "."
currency_comes_first: true
days_are_ordinals: true
money_scales: {k: 1000, m: 1000000, b: 1000000000}
numbered: [war, part, chapter, act, scene, book, volume, phase, stage, type, class, level, grade,
           article, annex, appendix, section, title, episode, division, tier, mark, vatican]
number_openers: [a, half]
ambiguous_numbers: [one, first, second]
vague_amounts: [few, several, many, some]
zero_words: [oh, o]
value_prefixes: [point, minus, negative]
value_suffixes: [and a quarter]
ambiguous_months: [may, march]
date_links: [the, of]
always_capitalized: [i]
hyphenates_numbers: true
one_letter_words: aio

fillers: [uh, um, er, erm, uhm, umm, hm, hmm, mm, mmm, mhm]
discourse_markers:
  [you know, i mean, i think, i guess, you see, sort of, kind of, let's say, like, well, so, and,
   but, okay, ok, yeah, "yes", right, all right, alright, oh, actually, basically]

# Unconditional replacements. British spellings are loaded from the whisper-normalizer package.
same:
  {mr: mister, mrs: missus, missis: missus, ok: okay, "%": percent, "&": and, "+": plus,
   "@": at, alright: allright, jr: junior, esq: esquire, vs: versus, etc: etcetera,
   judgement: judgment, judgements: judgments, acknowledgement: acknowledgment,
   fulfilment: fulfillment, sceptic: skeptic, sceptics: skeptics, sceptical: skeptical,
   ageing: aging, adviser: advisor, advisers: advisors, enquire: inquire, enquired: inquired,
   enquiry: inquiry, enquiries: inquiries, whisky: whiskey, goodby: goodbye}

# Regex substitutions from archaic or rare spellings to standard ones. Short words are excluded,
# because the substitution would produce a different word: "shoe" -> "she".
respellings:
  (?<=[^aeiou])'(?=d$|st$|[nr]): e  # remov'd, heav'n
  ^i(?=n[^aeiou]\w{3}|m[bp]\w{3}): e  # inclose, imbitter
  ^(?=\w{6})(\w*?)[ao]e(?=\w{3}): \1e  # paediatric, foetus
  æ: e
  (?<=\w{3}[iy])s(?=e[drs]?$|ing|ation): z
  (?<=\w{4})ick$: ic
  (?<=e)xion: ction
  ^shew(?=$|s|n|ed|ing): show
  ^despatch: dispatch

# The readings of each key. An empty reading makes the key optional.
spoken_as:
  dr: [doctor, drive]
  st: [saint, street]
  prof: [professor]
  capt: [captain]
  col: [colonel]
  gen: [general]
  gov: [governor]
  lt: [lieutenant]
  sgt: [sergeant]
  rev: [reverend]
  hon: [honorable]
  sr: [senior]
  mt: [mount]
  co: [company]
  ltd: [limited]
  ms: [miz]
  messrs: [messieurs]
  "no": [number]
  nos: [numbers]
  nr: [number]
  vol: [volume]
  eg: [for example]
  ie: [that is]
  mm: [millimeters, millimeter]
  cm: [centimeters, centimeter]
  km: [kilometers, kilometer]
  m: [meters, meter, million]
  c: [celsius, centigrade]
  f: [fahrenheit]
  ft: [feet, foot, fort]
  kg: [kilograms, kilogram, kilos]
  mg: [milligrams, milligram]
  g: [grams, gram]
  ml: [milliliters, milliliter]
  lb: [pounds, pound]
  lbs: [pounds]
  oz: [ounces, ounce]
  mi: [miles, mile]
  km2: [square kilometers, square kilometer]
  m2: [square meters, square meter]
  m3: [cubic meters, cubic meter]
  kmh: [kilometers per hour, kilometers an hour]
  °c: [degrees celsius, degrees centigrade, degrees c]
  mph: [miles per hour, miles an hour]
  x: [by, times]
  eur: [euros, euro]
  usd: [dollars, dollar]
  $: [dollars, dollar]
  us$: [dollars, us dollars, dollar]
  a$: [dollars, australian dollars]
  au$: [dollars, australian dollars]
  c$: [dollars, canadian dollars]
  ca$: [dollars, canadian dollars]
  hk$: [dollars, hong kong dollars]
  nz$: [dollars, new zealand dollars]
  r$: [reais, brazilian reais, real]
  €: [euros, euro]
  £: [pounds, pound]
  ¥: [yen, yuan]
  ₹: [rupees, rupee]
  ¢: [cents, cent, pence, ""]
  °: [degrees, degree]
  §: [section, paragraph]
  ‰: [per mille, per thousand]
  minus: [negative]
  –: [to, ""]
  ":": [to, ""]
  (and): ["", and]
  ":00": [o'clock, "", hundred]
  can't: [can not]
  won't: [will not]
  shan't: [shall not]
  let's: [let us]
  o'er: [over]
  e'er: [ever]
  ne'er: [never]
  e'en: [even]
  tis: [it is]
  twas: [it was]
  gonna: [going to]
  wanna: [want to]
  gotta: [got to]
  1/2: [half]

contractions:
  {"n't": [not], "'re": [are], "'ve": [have], "'ll": [will, shall], "'m": [am],
   "'d": [would, had], "'s": [is, has]}

# Removing the apostrophe from these keys produces a word with a different pronunciation.
apostrophe_matters: [we're, we'll, he'll, she'll, i'll, i'd, she'd, we'd, who're]

months: [january, february, march, april, may, june, july, august, september, october, november,
         december]
weekdays: [monday, tuesday, wednesday, thursday, friday, saturday, sunday]
negations: ["no", not, never, none, nothing, nobody, nowhere, neither, nor, without, cannot]
units: [percent, ($), (€), (£), us$, $, €, £, ¥, ₹, °, dollar, dollars, euro, euros, eur, usd, pound, pounds, cent,
        cents, pence, shilling, shillings, franc, francs, mm, cm, m, km, mg, g, kg, ml, ft, lb, lbs,
        oz, mph, millimeter, millimeters, centimeter, centimeters, meter, meters, kilometer,
        kilometers, inch, inches, foot, feet, yard, yards, mile, miles, acre, acres, gram, grams,
        milligram, milligrams, kilogram, kilograms, kilos, ton, tons, tonnes, ounce, ounces, liter,
        liters, gallon, gallons, degree, degrees, second, seconds, minute, minutes, hour, hours,
        day, days, week, weeks, month, months, year, years]

# Honorifics that precede a name.
titles: [mister, missus, ms, miss, dr, doctor, sir, lord, lady, madame, monsieur, captain, colonel,
         professor, prof, saint, uncle, aunt, commissioner]

# Words after which a title is a common noun or a verb.
determiners: [the, a, an, my, your, his, her, our, their, this, that, these, those, some, any, "no",
              every, each, old, young, good, poor, little, dear, to, will, would, not, i, we, you,
              they, shall]

function_words:
  [a, about, above, after, again, against, all, also, am, an, and, any, are, as, at, be, because,
   been, before, being, below, between, both, but, by, came, can, could, did, do, does, down, each,
   for, from, had, has, have, he, her, here, hers, him, himself, his, how, i, if, in, into, is, it,
   its, just, may, me, might, more, most, much, must, my, "no", nor, not, now, of, "off", oh, "on",
   only, or, other, our, out, over, said, says, shall, she, should, so, some, such, than, that, the,
   their, them, then, there, these, they, this, those, though, through, to, too, under, until, up,
   upon, us, very, was, we, well, were, what, when, where, which, while, who, whom, whose, why,
   will, with, would, "yes", yet, you, your]

# Joining these words to an adjacent word changes the meaning: "a rose", "to get her". Particles and
# quantifiers are not listed, because they form compounds: "follow up", "any more".
non_compounding_words:
  [a, an, the, and, or, nor, but, if, as, than, at, for, from, in, of, to, with, am, is, are, was,
   were, be, has, had, i, me, my, we, us, our, you, your, he, him, his, she, her, it, its, they,
   them, their, "no", not]
fixed_compounds:
  [awhile, forgo, forthwith, hereof, herein, herself, himself, inasmuch, inbound, inbox, indeed,
   indoor, indoors, inflow, inflows, inland, inline, inpatient, inpatients, input, inputs, inside,
   insofar, into, ipad, iphone, ipod, itself, login, myself, nevertheless, nobody, nonetheless,
   noone, notwithstanding, onto, ourselves, plugin, plugins, themselves, therein, thereof, thereto,
   whatnot, whereas, wherein, whereof, withheld, withhold, withholding, within, without, yourself,
   yourselves, youtube]

# Number keys by homophone. Substituting a homophone does not count as a different number.
number_homophones: {to: "2", too: "2", for: "4", fore: "4", won: "1", ate: "8", forth: 4th}
# Utterance-initial words, which are not names even if capitalized.
openers:
  [absolutely, actually, ah, alright, anyway, basically, bye, cause, cool, definitely, exactly,
   fine, goodbye, gosh, hello, hey, hi, however, indeed, kay, like, look, maybe, nah, nope,
   obviously, ok, okay, oops, perhaps, please, probably, really, right, sorry, sure, thank, thanks,
   wow, yeah, yep, yup]
# Words that rarely end a sentence, so that a capitalized word after them is a name.
before_names: [a, an, at, by, called, from, in, named, of, the, to, with]

# Variant sets of homophonous spellings, by group.
#
# A variant set maps form names to spellings. A group shares its form names, and its switch rate is
# the minimum over the forms. Three optional keys exclude contexts where grammar requires one form:
#   before_name: true   only as a title before a name
#   not_before: [...]   not when one of these words follows
#   not_after: [...]    not when one of these words precedes
#
# British and American spellings, hyphens, initialisms, numbers and symbols are detected by rule.
spelling:
  title:
    - {short: mr, long: mister}
    - {short: mrs, long: missus}
    - {short: dr, long: doctor, before_name: true}
    - {short: st, long: saint, before_name: true}
    - {short: prof, long: professor, before_name: true}
    - {short: capt, long: captain, before_name: true}
  spacing:
    - spaced: any one
      joined: anyone
      not_before: &nouns
        [of, time, moment, day, year, thing, place, point, part, person, man, woman, case, species,
         country, member, state, particular, single, individual, group, area, way, kind, side, word,
         period, subject, particular, instance, occasion]
    - {spaced: every one, joined: everyone, not_before: [of]}
    - {spaced: some one, joined: someone, not_before: *nouns}
    - {spaced: any body, joined: anybody, not_before: [of]}
    - {spaced: every body, joined: everybody, not_before: [of]}
    - {spaced: some body, joined: somebody, not_before: [of]}
    - {spaced: any thing, joined: anything}
    - {spaced: every thing, joined: everything}
    - {spaced: any where, joined: anywhere}
    - {spaced: every where, joined: everywhere}
    - {spaced: to day, joined: today, not_after: [day, night]}
    - {spaced: to night, joined: tonight, not_after: [day, night, morning, morn, dawn]}
    - {spaced: to morrow, joined: tomorrow}
    - {spaced: for ever, joined: forever}
    - {spaced: can not, joined: cannot, not_before: [only]}
    - {spaced: mean while, joined: meanwhile}
    - {spaced: per cent, joined: percent}
    - {spaced: health care, joined: healthcare}
    - {spaced: time frame, joined: timeframe}
  name:
    - {first: stephen, second: steven}
    - {first: catherine, second: katherine}
    - {first: philip, second: phillip}
    - {first: anne, second: ann}
    - {first: sarah, second: sara}
    - {first: geoffrey, second: jeffrey}
    - {first: alan, second: allen}
    - {first: eric, second: erik}
    - {first: carl, second: karl}
    - {first: sean, second: shawn}
    - {first: stuart, second: stewart}
    - {first: lawrence, second: laurence}
    - {first: clark, second: clarke}
    - {first: thompson, second: thomson}
    - {first: elliot, second: eliot}
    - {first: rachel, second: rachael}
  symbol:
    - {symbol: "%", word: percent}
    - {symbol: €, word: euros}
    - {symbol: $, word: dollars}
    - {symbol: £, word: pounds}
    - {symbol: °, word: degrees}

# American spellings that are also British words with another sense or part of speech.
sense_dependent:
  [check, checks, checked, checker, checkered, story, stories, tire, tires, draft, drafts, drafty,
   curb, curbs, meter, meters, license, licenses, licensed, licensing, practice, practices,
   practiced, practicing, disk, disks, ton, tons, mom, jail, jails, jailed, jailer, analyses, filter,
   filters, groin, prize, prizes, prized, sake, ass, asses, annex, annexes, bark, phony, chili,
   install, installs, vise, mold, snowplow, gram, grams, dialog, dialogs, analog, pickax]

capitalizes_titles: true
has_fixed_numbers: true
definite_words: [the, my, your, his, her, its, our, their]
dialect_rules:
  {our: or, is(?=e|ing|a): iz, ys(?=e$|ed|er|ing): yz, "(?<![uv])re(?=s?$)": er, "(?<=[ae])ll": l,
   "l(?=ful|ment|s?$)": ll, ence: ense, "ae(?!a)": e, ^grey: gray, ^plough: plow, ^moust: must,
   ould: old, ^scep: skep, ^sulph: sulf, ^waggon: wagon, ^cosy: cozy, ^judge: judg,
   ^worshipp: worship, ^jewellery: jewelry, ^catalogue$: catalog, ^woollen: woolen}
never_marked:
  [pearl harbor, labor party, labor day, labor government, labor organization, trade center,
   trade organization, health organization, treaty organization, department of defense, ministry of defense,
   earl gray, jane gray,
   dorian gray, medal of honor, co two, covid 19, year 2000,
   rigor mortis, third party, third world, three dimensional]
