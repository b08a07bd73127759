# Average the hospitals' weights by their numbers of patients.
name: fedavg
fraction: 1              # C, the share of hospitals that train in a round; below 1 needs `own_results`
