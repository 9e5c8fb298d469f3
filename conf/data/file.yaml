# @package _global_
# Your own reviews. See docs/reading-your-files.md.
defaults:
  - override /embedding: auto
  - override /model: bigru_bahdanau

data:
  path: null  # or several, as in '[old.csv,new.csv]'
  unlabelled_path: null  # more texts, for a teacher to label
  val_path: null
  test_path: null
  encoding: null  # as in cp1250; null detects it
  text_column: null
  label_column: null
  label_map: null  # as in '{1:negative,2:negative,3:null,4:positive,5:positive}'
  source:
    _target_: lightning_attnsent.data.sources.OwnFiles
    path: ${..path}
    unlabelled_path: ${..unlabelled_path}
    val_path: ${..val_path}
    encoding: ${..encoding}
    test_path: ${..test_path}
    text_column: ${..text_column}
    label_column: ${..label_column}
    label_map: ${..label_map}
