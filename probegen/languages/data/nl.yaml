same: {mevr: mevrouw, mw: mevrouw, dr: doctor, nr: nummer}
negations: [niet, geen, nooit, niets, zonder]
spoken_as: {–: [tot], dhr: [de heer], '1.5': [anderhalf, anderhalve], 1/2: [half], '1': [één],
            bijv: [bijvoorbeeld], oa: [onder andere], enz: [enzovoort], dwz: [dat wil zeggen],
            t: [het], z'n: [zijn], m'n: [mijn]}
fillers: [eh, ehm, uh, uhm]
marks_ordinals: true
and_a_half: [en een half]
vague_amounts: [paar, enkele]
clock: {hours: uur}
function_words:  # only words of at least four letters
  [alle, deze, door, geen, haar, hebben, heeft, hier, maar, meer, mijn, naar, niet, onder, over,
   voor, waar, waren, werd, wordt, worden, zich, zijn, zoals]
piper_voices: {high: nl_BE-nathalie-medium, low: nl_NL-pim-medium}
spelling:
  title: [{short: dhr, long: de heer, before_name: true},
          {short: mevr, long: mevrouw, before_name: true}]
  symbol: [{symbol: '%', word: procent}, {symbol: €, word: euro}]
has_fixed_numbers: true
never_marked: [in acht, acht op, ik acht, hij acht, zij acht, acht ik, acht het, men acht]
non_compounding_words:
  [de, het, een, en, of, te, ik, je, hij, ze, we, is]
fixed_compounds:
  [teveel, tekort]
