# Logistic regression in torch, trained by `strategy`.
name: logistic
hidden: []
batch_norm: false
rounds: 200
early_stopping: 30       # rounds without a lower validation loss; 0 turns it off
steps: 4                 # of SGD in a round, the same at every hospital, which keeps skewed data calibrated
epochs: null             # local passes instead of steps, as in Zhou et al., Algorithm 1
batch_size: 1024
learning_rate: 0.1
weight_decay: 0.01
adapt_to_rarity: true    # the rate and decay are for even classes: divide and multiply them by 4p(1-p)
