# @package _global_
# Nan et al.: boosted trees on the 20 features with the largest SHAP values, split 70/20/10.
defaults:
  - override /model: xgboost
top_k: 20
split:
  validation: 0.2
  test: 0.1
