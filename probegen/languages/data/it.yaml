same: {sig: signor, dott: dottor}
negations: [non, mai, niente, nessuno, senza]
spoken_as: {–: [a, al], +: [più], 'on': [onorevole], '%': [per cento], 1/2: [mezzo, mezza],
            ecc: [eccetera], ac: [avanti cristo], dc: [dopo cristo], kg: [chili], °: ['']}
fillers: [ehm, eh, mm]
marks_ordinals: true
and_a_half: [e mezzo, e mezza]
ambiguous_numbers: [sei, venti]
decimal_words: [punto]
numbered: [secolo, capitolo]
respellings: {'(?<=ch)è$': é}
function_words:  # only words of at least four letters
  [alla, alle, anche, ancora, come, dalla, degli, della, delle, dopo, dove, erano, essere, hanno,
   loro, molto, nella, nelle, perché, però, quale, quando, quella, quello, questa, questo, senza,
   siamo, sono, stata, stato, sulla, tutti, tutto]
piper_voices: {high: it_IT-paola-medium, low: it_IT-riccardo-x_low}
spelling:
  title: [{short: sig, long: signor, before_name: true},
          {short: 'on', long: onorevole, before_name: true}]
  symbol: [{symbol: '%', word: per cento}, {symbol: €, word: euro}]
has_fixed_numbers: true
non_compounding_words:
  [il, lo, la, le, gli, un, una, di, a, da, in, con, su, per, e, o, se, non, si, mi, ti, che]
fixed_compounds:
  [percento, peraltro, perlopiù, perlomeno, anzitutto]
