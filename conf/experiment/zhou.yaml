# @package _global_
# Zhou et al.: FedAvg logistic regression, classified at their threshold.
threshold: 0.3
