same: {sr: senhor, sra: senhora, dr: doutor}
negations: [não, nunca, nada, sem]
spoken_as: {–: [a, ao], +: [mais], 1/2: [meio, meia], '6': [meia], r$: [reais, real],
            ac: [antes de cristo], dc: [depois de cristo], km: [quilómetros], kg: [quilos]}
marks_ordinals: true
and_a_half: [e meio, e meia]
ambiguous_numbers: [terceiros, quarto, quarta, quinta, sexta]
other_accents: [pt-br]
decimal_words: [ponto]
numbered: [século, capítulo]
respellings: {'[cp](?=ç)': ''}
function_words:  # only words of at least four letters
  [ainda, aqui, como, depois, desde, elas, eles, entre, essa, esse, esta, está, estão, este, foram,
   isso, isto, mais, mesmo, muito, onde, para, pela, pelo, porque, quando, quem, seus, sobre, suas,
   também]
piper_voices: {high: pt_BR-faber-medium, low: pt_BR-faber-medium}
spelling:
  title: [{short: sr, long: senhor, before_name: true},
          {short: sra, long: senhora, before_name: true}]
  symbol: [{symbol: '%', word: por cento}, {symbol: €, word: euros}]
has_fixed_numbers: true
never_marked: [nosso senhor, nossa senhora, senhor deus, senhor jesus]
non_compounding_words:
  [o, a, os, as, um, uma, de, da, do, em, com, por, para, sem, e, ou, se, não, me, te, que]
fixed_compounds: [porcento]
