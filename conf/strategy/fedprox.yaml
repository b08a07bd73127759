# FedAvg, with each local step pulled back towards the shared weights.
name: fedprox
fraction: 1
mu: 0.1
