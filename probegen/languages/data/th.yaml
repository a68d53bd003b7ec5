espeak_reads_script: false  # espeak-ng pronounces letter by letter, and aborts at some letters
# Silent letters, tone marks and homophonous letters, all of which vary in loanword spellings.
same_sounds:
  {'.[ิุ]?์': '', '[็่้๊๋]': '', '[ศษซ]': ส, '[ขฆ]': ค, '[ฐฑฒถธ]': ท, '[ผภ]': พ, ฝ: ฟ, '[ฉฌ]': ช, ณ: น,
   ญ: ย, ฬ: ล, ฎ: ด, ฏ: ต, ใ: ไ, ี: ิ, ู: ุ, ื: ึ}
