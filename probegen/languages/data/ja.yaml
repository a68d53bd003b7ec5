spoken_as: {–: [から, 対], ':': [対],
            ¥: [円], km: [キロ], kg: [キロ], cm: [センチ], mm: [ミリ], °c: [度], (時)30(分): [時半]}
clock: {hours: 時, minutes: 分}
months: [年, 月, 日, 時]
marks_ordinals: true
fraction: '{bottom}分の{top}'
# Loanword spellings vary in the long-vowel mark, and between small and full-size kana.
same_sounds: {ー: '', ヴァ: バ, ヴィ: ビ, ヴェ: ベ, ヴォ: ボ, ヴ: ブ, ァ: ア, ィ: イ, ェ: エ, ォ: オ, ッ: ''}
has_fixed_numbers: true
counters: [人, 年, 月, 日, 時, 分, 秒, 個, 回, 本, 枚, 台, 歳, 円, 件, 名, 度, 倍]
