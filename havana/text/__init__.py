"""Features of venue names: hashed n-grams, a lexicon of place types and brands, and a pretrained encoder."""
