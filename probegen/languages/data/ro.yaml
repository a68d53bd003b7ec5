same: {dl: domnul, dna: doamna, dr: doctor}
negations: [nu, niciodată, nimic, fără]
spoken_as: {'%': [la sută]}
spelling:
  title: [{short: dl, long: domnul, before_name: true},
          {short: dna, long: doamna, before_name: true}]
  symbol: [{symbol: '%', word: la sută}, {symbol: €, word: euro}]
