same: {dr: doktor, prof: profesor}
negations: [ne, nikdy, nic, bez]
spoken_as: {p: [pan], €: [eur], –: [až], např: [například], tzv: [takzvaný, takzvané]}
spelling:
  title: [{short: p, long: pan, before_name: true}]
  symbol: [{symbol: '%', word: procent}, {symbol: €, word: eur}]
non_compounding_words:
  [v, ve, na, po, za, z, ze, s, se, o, od, do, k, u, a, i, ne]
