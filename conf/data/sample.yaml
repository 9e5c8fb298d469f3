# About 1,200 model-written, model-labelled sentences. Bundled, for a first run.
path: null  # refused with a hint at data=file
source:
  _target_: lightning_attnsent.data.sources.Sample
  path: ${..path}
