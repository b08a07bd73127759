# A multi-layer perceptron.
defaults:
  - logistic
  - _self_
name: mlp
hidden: [32]             # the width of each hidden layer
batch_norm: null         # null is only under fedbn: without it, the validation loss is lower
