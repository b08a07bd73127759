# Exact logistic regression, or linear regression for a number, with standard errors. docs/regression.md describes it.
name: glm
penalty: none            # none, ridge, lasso, elastic_net or firth
strength: null           # of the penalty on the standardised coefficients; null tunes it by cross-validation
l1_ratio: 0.5            # the lasso's share of an elastic net
ridge: 0                 # short for penalty=ridge with this strength
link: identity           # for a number: identity is least squares, and log is quasi-Poisson
max_steps: 50
