same: {dr: doktor}
negations: [nem, soha, semmi, nélkül]
spelling:
  symbol: [{symbol: '%', word: százalék}, {symbol: €, word: euró}]
