"""What a model reads: the kinds of feature, vocabularies, release intervals and records."""
