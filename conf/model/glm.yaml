# Exact logistic regression, with standard errors.
name: glm
ridge: 0                 # subtracts ridge / 2 times the squared standardised coefficients from the log-likelihood
max_steps: 50
