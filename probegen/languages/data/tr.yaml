lower_case: {I: ı, İ: i}
respellings: {â: a, î: i, û: u}
ambiguous_numbers: [yüz, yedi, altı]
has_fixed_numbers: true
non_compounding_words:
  [da, de, ki, mi, mı, mu, mü, ve, o]
