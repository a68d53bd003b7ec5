"""`study`: the experiments of Hume AI's study, on any corpus."""
