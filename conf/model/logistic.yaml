# Logistic regression, trained by `strategy`. What null means depends on `averaging` (docs/methods.md):
#                  guided logistic     guided network    plain
#   early_stopping   0                   30                30
#   learning_rate    finds its own       0.3               0.1
#   weight_decay     finds its own       15 / patients     0.01
name: logistic
hidden: []
batch_norm: false
rounds: 200              # at most
early_stopping: null     # rounds without a lower validation loss; 0 turns it off
steps: 4                 # of SGD in a round, the same at every hospital, which keeps skewed data calibrated
epochs: null             # local passes instead of steps, as in Zhou et al., Algorithm 1
batch_size: 1024
learning_rate: null
weight_decay: null
adapt_to_rarity: true    # a rate and a decay are for even classes: divide and multiply them by 4p(1-p)
