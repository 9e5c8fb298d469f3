"""Tokenizers, vocabularies and pretrained tables. Nothing here needs torch."""
