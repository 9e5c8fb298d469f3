# Chosen by embedding=auto, which then takes the token table of the same model.
_target_: lightning_attnsent.text.choosing.AutoTokenizer
english: intfloat/e5-small-v2  # if nine in ten training texts are English
multilingual: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
name: ${oc.select:embedding.name,null}
revision: ${oc.select:embedding.revision,null}
lowercase: true
max_size: null  # a number asks for this many words of the training texts, learned from scratch
