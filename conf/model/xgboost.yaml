# Boosted trees on exact pooled histograms. Every hospital must consent with `tree_histograms`.
# XGBoost's own defaults overfit cohorts of a few thousand patients.
name: xgboost
trees: 300               # rounds; with more than two classes, each has a tree for every class
max_depth: 3
eta: 0.1
max_bin: 256
min_child_weight: 5
reg_lambda: 10
gamma: 0
subsample: 0.8
colsample_bytree: 0.5
early_stopping: 20       # rounds without a lower validation loss; 0 turns it off
