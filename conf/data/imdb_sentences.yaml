# 1,000 film review sentences, labelled by Kotzias et al. (2015).
path: null  # a local file, folder or archive in place of the download
unlabelled_path: null  # more texts, for a teacher to label
source:
  _target_: lightning_attnsent.data.published.UciSentences
  path: ${..path}
  unlabelled_path: ${..unlabelled_path}
  url: https://archive.ics.uci.edu/static/public/331/sentiment+labelled+sentences.zip
  sha256: aef2e49e3da25714d61175e3a6e68eeef74a20a2f914318dc3be9947ea86512d
  rows: [1000]
  member: imdb_labelled.txt
