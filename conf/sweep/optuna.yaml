# @package _global_
# python train.py -m sweep=optuna data=yelp
defaults:
  - override /hydra/sweeper: null

hydra:
  mode: MULTIRUN  # so -m may be left out
  sweeper:
    _target_: hydra_plugins.lightning_attnsent.Search
    metric: val/loss  # of the best checkpoint; or val/accuracy, val/macro_f1, val/auroc
    n_trials: 40  # in all, those of earlier commands in the same hydra.sweep.dir included
    n_jobs: null  # trials at once; null is what the launcher runs, up to a quarter of n_trials
    seed: 0
    params:  # on the command line, a value fixes a key and a sweep replaces or adds a range
      attention: choice(bahdanau, luong_general, scaled_dot)
      optimizer.lr: tag(log, interval(0.0005, 0.02))
      encoder.hidden_size: choice(32, 64, 128)
      regularization.dropout: interval(0.0, 0.6)
      regularization.word_dropout: interval(0.0, 0.4)

callbacks:
  pruning:
    _target_: lightning_attnsent.integrations.pruning.Pruning
    startup_trials: 5
    warmup_epochs: 3
    metric: ${hydra:sweeper.metric}
    directory: ${hydra:sweep.dir}
    trial: null  # set for each job
