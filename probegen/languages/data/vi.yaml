ambiguous_numbers: [không, năm, ba, tư]
has_fixed_numbers: true
# In a final oa, oe or uy, the tone mark may be on either vowel.
respellings:
  {òa$: oà, óa$: oá, ỏa$: oả, õa$: oã, ọa$: oạ,
   òe$: oè, óe$: oé, ỏe$: oẻ, õe$: oẽ, ọe$: oẹ,
   ùy$: uỳ, úy$: uý, ủy$: uỷ, ũy$: uỹ, ụy$: uỵ}
