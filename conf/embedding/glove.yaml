# GloVe, fastText or word2vec vectors as text.
_target_: lightning_attnsent.training.embeddings.WordVectors
path: null  # your own file, in place of the download
name: glove.6B.100d  # or 50d, 200d, 300d
url: https://nlp.stanford.edu/data/glove.6B.zip
sha256: 617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb
size: null  # fewer dimensions, by PCA
scale: 0.5
frozen: false
