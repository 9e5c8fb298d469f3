# @package _global_
# 50,000 whole film reviews (Maas et al., 2011).
data:
  path: null  # a local file, folder or archive in place of the download
  unlabelled_path: null  # more texts, for a teacher to label
  batch_size: 64
  source:
    _target_: lightning_attnsent.data.published.Imdb
    path: ${..path}
    unlabelled_path: ${..unlabelled_path}
    url: https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz
    sha256: c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe
    rows: [25000, 25000]

optimizer:
  lr: 0.006  # twice the batch, twice the rate
