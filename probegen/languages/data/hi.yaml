ambiguous_numbers: [दो]
has_fixed_numbers: true
