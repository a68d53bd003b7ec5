number_variants: {'ون\b': ين, 'ان\b': ين}
