same: {dr: doktor, prof: profesor, nr: numer}
negations: [nie, nigdy, nic, nikt, bez]
spoken_as: {–: [do], p: [pan, pani], r: [roku, rok], np: [na przykład], ok: [około],
            min: [między innymi], tzn: [to znaczy], itd: [i tak dalej], zł: [złotych, złote, złoty],
            proc: [procent], '1.5': [półtora, półtorej], 1/2: [pół]}
fillers: [yyy, eee, hm]
and_a_half: [i pół]
vague_amounts: [kilka, kilku]
ordinal_endings:
  y: [a, e, ego, ej, emu, ym, ą, ych]
  gi: [ga, gie, giego, giej, giemu, gim, gą, gich]
  ci: [cia, cie, ciego, ciej, ciemu, cim, cią, cich]
numbered: [wiek, wieku]
function_words:  # only words of at least four letters
  [albo, będzie, było, była, były, dlaczego, gdzie, jako, jego, jest, jeszcze, jestem, kiedy, która,
   które, który, może, oraz, przed, przez, przy, tego, tylko, więc, żeby]
piper_voices: {high: pl_PL-gosia-medium, low: pl_PL-darkman-medium}
spelling:
  title: [{short: p, long: pan, before_name: true}, {short: dr, long: doktor, before_name: true}]
  symbol: [{symbol: '%', word: procent}, {symbol: €, word: euro}]
dots_titles: false
non_compounding_words:
  [w, we, na, po, za, z, ze, o, od, do, i, a, nie, że, by]
