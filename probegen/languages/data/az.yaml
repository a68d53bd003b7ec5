lower_case: {I: ı, İ: i}
