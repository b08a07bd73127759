# FedAvg, with each hospital keeping its own BatchNorm layers.
name: fedbn
fraction: 1
