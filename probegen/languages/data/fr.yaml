same: {'&': et, mme: madame, mlle: mademoiselle, dr: docteur}
negations: [ne, pas, non, jamais, rien, aucun, sans]
spoken_as:
  {–: [à, au], ':': [à, pour], ':00': [heures], x: [par, fois, sur],
   +: [plus], m: [monsieur], 1/2: [demi, un demi], 2nd: [second, seconde],
   etc: [et cetera], st: [saint], ste: [sainte], av: [avant], apr: [après], jc: [jésus christ],
   kmh: [kilomètres heure], kg: [kilos]}
respellings: {î: i, '(?<=[ao])û': u}
same_sounds: {'(?<=\w\w[^aeiou ]e)s\b': '', 'gue\b': g, '(?<=g)s\b': ''}
heard_as: {ʁ: HH/K/, ə: AH/UH, a: AE/AH/AA, e: EY/IH, ɛ: EH/EY, p: B/P}
sounded_endings: {e: ə, es: ə}
fillers: [euh, heu, hum, hm]
marks_ordinals: true
days_are_ordinals: true
roman_endings: [e, er, re, ère, ème, eme]
and_a_half: [et demi, et demie]
ambiguous_numbers: [neuf]
vague_amounts: [quelques, plusieurs]
clock: {hours: heures}
decimal_words: [point]
number_variants: {'^mille(?= )': mil}
numbered: [siècle, chapitre, tome]
function_words:  # only words of at least four letters
  [alors, après, aussi, autre, avait, avaient, avant, avec, avez, avoir, avons, cela, celle, celles,
   celui, cette, ceux, chez, comme, dans, depuis, donc, dont, elle, elles, encore, entre, étaient,
   était, être, fait, leur, leurs, lors, mais, même, moins, notre, nous, parce, plus, pour, puis,
   quand, quel, quelle, sans, sera, sont, sous, suis, tous, tout, toute, toutes, très, vers, votre,
   vous]
piper_voices: {high: fr_FR-siwis-medium, low: fr_FR-tom-medium}
spelling:
  title: [{short: m, long: monsieur, before_name: true},
          {short: mme, long: madame, before_name: true}]
  symbol: [{symbol: '%', word: pour cent}, {symbol: €, word: euros}]
has_fixed_numbers: true
dots_titles: false
non_compounding_words:
  [le, la, les, un, une, des, du, de, à, au, en, et, ou, ne, ce, se, sa, ma, ta, mon, ton, son, il,
   elle, par, pour, sur, sans, dans]
fixed_compounds: [pourcent]
