# Your own reviews. See docs/own-data.md.
path: null
test_path: null
text_column: null
label_column: null
label_map: null  # as in '{1:negative,2:negative,3:null,4:positive,5:positive}'
source:
  _target_: lightning_attnsent.data.sources.OwnFiles
  path: ${..path}
  test_path: ${..test_path}
  text_column: ${..text_column}
  label_column: ${..label_column}
  label_map: ${..label_map}
