# wandb sweep --project lightning-attnsent docs/examples/wandb_sweep.yaml
# wandb agent ENTITY/lightning-attnsent/SWEEP_ID
program: train.py
method: bayes
run_cap: 40
metric: {name: val/loss, goal: minimize}
parameters:  # as Hydra overrides, so scalars and lists only
  attention: {values: [bahdanau, luong_general, scaled_dot]}
  encoder.hidden_size: {values: [32, 64, 128]}
  optimizer.lr: {distribution: log_uniform_values, min: 0.0005, max: 0.02}
  regularization.dropout: {min: 0.0, max: 0.6}
command:  # put fixed overrides, such as data=yelp, before the last line
  - ${env}
  - ${interpreter}
  - ${program}
  - report.test=false  # so that test scores cannot influence the choice
  - ${args_no_hyphens}
