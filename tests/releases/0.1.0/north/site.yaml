format: 1
coordinator: "127.0.0.1:29058"
study: study.yaml  # what `check` reads the data against: a file in this folder, or a bundled study's name
data: data/patients.csv  # docs/site-data.md shows how to map other names, units and formats
policy:  # `approve` explains each of these
  min_sites: 3
  min_cell: 5
  own_results: no
  tree_histograms: yes
  max_epsilon: 10
