# 1,000 restaurant review sentences, labelled by Kotzias et al. (2015).
path: null  # a local file, folder or archive in place of the download
unlabelled_path: null  # more texts, for a teacher to label
source:
  _target_: lightning_attnsent.data.published.UciSentences
  path: ${..path}
  unlabelled_path: ${..unlabelled_path}
  url: https://archive.ics.uci.edu/static/public/331/sentiment+labelled+sentences.zip
  sha256: c76468b7b5c6e56a0804d728345c5f84aa2142ddb214420f61cc9cfd4c00d2ea
  rows: [1000]
  member: yelp_labelled.txt
