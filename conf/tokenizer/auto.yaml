# Chosen by embedding=auto, which then takes the token table of the same model.
_target_: lightning_attnsent.text.choosing.AutoTokenizer
english: intfloat/e5-small-v2  # if nine in ten training texts are English
multilingual: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
name: ${embedding.name}
revision: ${embedding.revision}
max_size: null  # a number asks for this many words of the training texts, learned from scratch
