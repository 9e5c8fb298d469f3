# About 1,200 model-written, model-labelled sentences. Bundled, for a first run.
source:
  _target_: lightning_attnsent.data.sources.Sample
