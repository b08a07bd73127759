# One-dimensional convolutions along the columns, three wide.
defaults:
  - logistic
  - _self_
name: cnn
hidden: [4]              # the channels of each layer
learning_rate: 0.1       # its last layer is wide, and overfits at a higher one
batch_norm: null         # null is only under fedbn: without it, the validation loss is lower
