defaults:
  - _self_
  - tokenizer: words
  - embedding: learned
  - encoder: gru
  - attention: bahdanau
  - model: gru_bahdanau
  - data: sample
  - trainer: auto
  - logger: wandb
  - defaults_for: null  # set to teacher or init when that key is given
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # fixes the split, the initial weights and the order of the batches
resume: null  # a run's folder, to continue that run
teacher: null  # labels the unlabelled text: contextual, a run, or a Hugging Face classifier
init: null  # a run whose weights this one starts from, or general
general_path: null  # a local copy of IMDB's archive, for building init=general
allow: []  # classes from outside this package that the teacher or init may build

data:
  batch_size: 32  # on each device
  max_tokens: 4096  # a longer text keeps its beginning
  split:
    _target_: lightning_attnsent.data.splits.Splitter
    test_fraction: 0.2  # if the data set has no test part; 0 trains a final model
    val_fraction: 0.1  # of the training part
    train_rows: null  # a stratified subset, validation rows included
    test_rows: null
    folds: null  # cross-validation: cut the rows into this many parts,
    fold: null  # and test on this one, counted from 0

distillation:  # with a teacher
  sentences: false  # cut the unlabelled and the training texts into sentences
  max_characters: null  # leave out longer texts or sentences
  max_texts: null  # a random subset
  temperature: 2.0  # divides the teacher's logits, so that the student also learns its doubts
  labelled_share: 0.1  # repeat the labelled rows until they are this share of the unlabelled ones
  use_labels: true  # false ignores the data's labels
  trained_first: {}  # teachers that this run trains, each with the settings in which it differs

ngram_evidence: 0  # add naive-Bayes evidence of n-grams up to this length to each token's vector

optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
  betas: [0.9, 0.999]
  weight_decay: 0.0
  fused: true

loss:
  _target_: lightning_attnsent.training.losses.cross_entropy

schedule:
  decay: 0.0  # the last share of all steps, over which the learning rate falls to zero

regularization:
  dropout: 0.3  # on the context
  word_dropout: 0.0  # the share of words replaced by the unknown token
  adversarial: 0.5  # worst-case noise on a text, in norms of a token vector; doubles a step's work
  adversarial_max_tokens: 200000  # a larger training set goes without; null for no limit

averaging: 0.25  # validate and save the weights' mean over this share of the steps; 0 for none

stopping:  # after this many epochs and steps without a lower validation loss
  patience: 2  # null never stops early
  min_steps: 100

calibrate: true  # fit the probabilities to the validation rows
favour_rare_classes: 0.0  # in the decision alone; 0 names the likeliest class, 1 counts all alike
fast_kernels: true  # false uses stock PyTorch on the CPU

trainer:  # and most other arguments of Lightning's Trainer, as in +trainer.max_time=00:01:00:00
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: null  # 32; or 16-mixed or bf16-mixed
  max_epochs: 20
  gradient_clip_val: 1.0
  log_every_n_steps: 50
  enable_progress_bar: true

report:
  test: true  # false leaves the test rows unseen, as in the trials of a search
  examples: 5  # test texts shown with their attention
  faithfulness_rows: 200  # at most; fewer in a short run

callbacks: {}  # more Lightning callbacks, each with its _target_

hydra:
  output_subdir: null  # the run writes .hydra itself, once it knows that it overwrites nothing
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S}
    subdir: ${job_folder:}  # named for what differs, and found again when a sweep is repeated
  sweeper:
    _target_: hydra_plugins.lightning_attnsent.Grid
