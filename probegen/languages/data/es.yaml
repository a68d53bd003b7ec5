same: {sr: señor, sra: señora, srta: señorita, dr: doctor, dra: doctora}
negations: ['no', nunca, nada, nadie, ni, sin]
spoken_as:
  {–: [a, al], ':': [a], x: [por],
   +: [más], 1/2: [medio, media], ud: [usted], uds: [ustedes], etc: [etcétera],
   eeuu: [estados unidos], pej: [por ejemplo], ac: [antes de cristo], dc: [después de cristo],
   núm: [número], kmh: [kilómetros hora], kg: [kilos], 11th: [undécimo, undécima],
   12th: [duodécimo, duodécima]}
respellings: {^sólo$: solo, '^é(?=st[aeo]s?$|s[aeo]s?$)': e}
same_sounds: {á: a, é: e, í: i, ó: o, ú: u}
fillers: [eh, em, mm, mmm]
marks_ordinals: true
and_a_half: [y medio, y media]
ambiguous_numbers: [cuarto, cuartos, terceros]
vague_amounts: [varios, varias]
other_accents: [es-419]
decimal_words: [punto]
numbered: [siglo, capítulo]
function_words:  # only words of at least four letters
  [algo, ante, aquí, cada, como, cómo, cual, cuando, desde, donde, ella, ellas, ellos, entre, eran,
   esta, está, estaba, están, estas, este, esto, estos, fueron, había, hacia, hasta, mismo, mucho,
   nada, otra, otras, otro, otros, para, pero, porque, sido, sino, sobre, solo, también, tiene,
   toda, todas, todo, todos, unas, unos]
piper_voices: {high: es_AR-daniela-high, low: es_ES-davefx-medium}
spelling:
  title: [{short: sr, long: señor, before_name: true},
          {short: sra, long: señora, before_name: true}]
  symbol: [{symbol: '%', word: por ciento}, {symbol: €, word: euros}]
has_fixed_numbers: true
never_marked: [nuestro señor, nuestra señora, señor dios, señor jesús, señor jesucristo]
non_compounding_words:
  [el, la, los, las, un, una, de, a, al, en, con, por, para, sin, "y", o, si, "no", se, me, te, su,
   mi, tu, que]
fixed_compounds:
  [porciento, enseguida, aprisa, deprisa, adonde, adónde, enfrente]
