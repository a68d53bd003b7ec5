same: {'&': und, hr: herr, fr: frau, dr: doktor, prof: professor, nr: nummer}
negations: [nicht, kein, keine, keinen, keiner, nie, niemals, nichts, ohne]
capitalizes_nouns: true
spoken_as:
  {–: [bis], ':': [zu], ':00': [uhr], x: [mal],
   +: [plus], §: [paragraf], '1.5': [anderthalb], 1/2: [halb, ein halb], '2': [zwo],
   ua: [unter anderem], zb: [zum beispiel], dh: [das heißt], usw: [und so weiter],
   bzw: [beziehungsweise], ca: [circa, zirka], etc: [et cetera], ggf: [gegebenenfalls],
   evtl: [eventuell], inkl: [inklusive], sog: [sogenannte, sogenannten], st: [sankt],
   jh: [jahrhundert, jahrhunderts], vchr: [vor christus], nchr: [nach christus], abs: [absatz],
   art: [artikel], str: [straße], km: [kilometern], m: [metern], cm: [zentimetern],
   mm: [millimetern], kmh: [stundenkilometer, stundenkilometern], kg: [kilo],
   km2: [quadratkilometern], m2: [quadratmetern]}
respellings: {ä: ae, ö: oe, ü: ue, ph(?=on|ot|ie|isch|ant): f}
heard_as: {r: R/HH/, ɾ: AH/, v: V/F/W, œ: AH/UH/EH, bən: B AH N/B M/M, ən: AH N/N, z: Z/S, ɛ: EH/AE,
           t: T, p: P, k: K, b: B/P, d: D/T, ɡ: G/K}
fillers: [äh, ähm, öh, öhm, hm, hmm]
marks_ordinals: true
days_are_ordinals: true
and_a_half: [einhalb]
ambiguous_numbers: [achte, achten]
vague_amounts: [einige, einigen, mehrere, mehreren, viele, vielen, paar]
clock: {hours: uhr}
decade_endings: [er, ern]
decimal_words: [punkt]
contractions: {"'s": [es]}
function_words:  # only words of at least four letters
  [aber, alle, auch, beim, bist, dann, dass, dein, deine, denn, dich, dies, diese, diesem, diesen,
   dieser, dieses, doch, dort, durch, eine, einem, einen, einer, eines, euch, gegen, habe, haben,
   hast, hatte, hatten, hier, ihre, ihren, immer, kann, können, mehr, mein, meine, mich, muss, nach,
   nicht, noch, oder, ohne, schon, sehr, sein, seine, seinen, sich, sind, soll, über, unter, waren,
   weil, wenn, werden, wird, wurde, wurden]
piper_voices: {high: de_DE-kerstin-medium, low: de_DE-thorsten-medium}
spelling:
  title: [{short: hr, long: herr, before_name: true},
          {short: fr, long: frau, before_name: true},
          {short: dr, long: doktor, before_name: true}]
  symbol: [{symbol: '%', word: prozent}, {symbol: €, word: euro}]
has_fixed_numbers: true
determiners: [der, die, das, den, dem, des, ein, eine, einer, einem, keine, meine, meiner, deine, seine,
              seiner, ihre, ihrer, diese, dieser, jede, junge, jungen, alte, alten, als]
never_marked: [außer acht, in acht, gib acht, gebt acht, acht geben, zu sieben, wir sieben,
               sie sieben, am fr, ab fr, bis fr, jeden fr, herr jesus, herr gott]
capitalizes_titles: true
non_compounding_words:
  [der, die, das, den, dem, des, ein, eine, er, es, sie, wir, ihr, ich, du, und, oder, ist, in, im,
   an, am, zu]
fixed_compounds:
  [infolgedessen, desgleichen, zuhause, zugrunde, zugunsten, zuungunsten, zulasten, zuleide, zumute, zunutze, zurande, zurate,
   zuschulden, zustande, zutage, zuwege, zuviel, zuwenig, infrage, instand, imstande, anstelle,
   anhand]
