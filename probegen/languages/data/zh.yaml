spoken_as:
  {–: [到, 至, 比], ':': [比], x: [乘],
   +: [加], '%': [百分之], minus: [零下], ¥: [元, 块], $: [美元, 美金], km: [千米],
   kg: [公斤, 千克], °c: [度], ':00': [点], 1/2: [半], '2': [俩],
   (点)30(分): [点半]}
same_sounds: {'[地得]': 的}
negations: [不, 没, 无, 未, 非, 别, 勿, 否]
units: [元, 块, 米, 克, 斤, 吨, 升, 度, 岁, 倍, 秒, 分]
months: [年, 月, 日, 号, 点]
value_prefixes: [minus, 负, 零下, 点, 几, 数]
value_suffixes: [几, 多, 余]
vague_amounts: [几, 数]
vague_endings: [几]
clock: {hours: 点, minutes: 分}
marks_ordinals: true
splits_codes: true
fraction: '{bottom}分之{top}'
# jieba tags these words as quantities.
not_numbers: [十分, 千万, 万一, 万分, 零下, 四周, 三角, 四处, 两边, 百分点, 百分比, 千米, 千克, 千瓦, 千卡]
piper_voices: {high: zh_CN-huayan-medium, low: zh_CN-huayan-medium}
has_fixed_numbers: true
