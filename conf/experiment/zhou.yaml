# @package _global_
# Zhou et al.: plain FedAvg logistic regression on standardised variables, classified at their threshold.
averaging: plain
preprocess: false
threshold: 0.3
