# About 1,200 model-written, model-labelled sentences. Bundled, for a first run.
path: null  # refused with a hint at data=file
unlabelled_path: null  # more texts, for a teacher to label
source:
  _target_: lightning_attnsent.data.sources.Sample
  path: ${..path}
  unlabelled_path: ${..unlabelled_path}
