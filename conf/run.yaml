# What `python -m server` and `python -m simulation` share. docs/running.md describes each key.
defaults:
  - _self_
  - model: logistic
  - strategy: fedavg

study: null              # a bundled study's name, or a path; null is pte, or the saved model's study
features: all            # all, discrete or continuous
top_k: null              # train on the k features with the largest SHAP values
averaging: guided        # logistic, mlp and cnn: guided converges with nothing to tune; plain is the paper's FedAvg
preprocess: true         # logistic, mlp and cnn: bound gross outliers, and take logarithms where they fit better
formula: null            # glm, cox: one of the study's formulas; null is its first, and `all` is every variable as it is
imputation: null         # glm, cox: multiple (the default) or mean
imputations: 20
bootstrap: 0             # glm, cox: how many samples correct for optimism; 200 is usual
compare: []              # more models in the same run: [mlp, xgboost, logistic/discrete, mlp/fedbn]
baselines: []            # local: each hospital alone; in a simulation also centralised
split:
  validation: 0.1
  test: null             # null is 0.2, or 0 where there are test hospitals
  column: null           # a column that holds train, validation or test
folds: 0                 # cross-validation: a number of folds, or `hospitals` to leave one out at a time
saved_model: null        # a run's model folder, or a published model's file, to judge without training
update: null             # with saved_model: intercept, slope or refit
threshold: null          # a probability; null chooses one on validation patients
sensitivity: 0.9         # that the chosen threshold reaches
min_cell: 5              # a stricter hospital's policy raises it
explain:
  patients: 5000         # SHAP uses a seeded sample of about this many; 0 turns it off
seed: 0
wait_s: 600              # for a hospital to join, answer or come back
out: outputs/${now:%Y%m%d-%H%M%S}

hydra:
  run:
    dir: .
  output_subdir: null
  job:
    chdir: false
  help:
    template: |
      ${hydra.help.header}
      Choices:
      $APP_CONFIG_GROUPS
      Settings, which KEY=VALUE overrides (docs/running.md):

      $CONFIG
