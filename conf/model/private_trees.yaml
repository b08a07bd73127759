# Boosted trees with differential privacy for the training patients (docs/private-trees.md).
# Every number in the study needs a `range`. Each run spends some of every training hospital's `max_epsilon`.
name: private_trees
epsilon: 3               # smaller is more private, and less accurate
delta: 1.0e-5
trees: 300               # for each class, if there are more than two; they share the budget
max_depth: 2
eta: 0.1                 # 1.5 / eta trees are fitted in each round
max_bin: 64              # even bins over each number's declared range
shrinkage: 2             # how strongly leaves are pulled towards 0, in step with the noise
