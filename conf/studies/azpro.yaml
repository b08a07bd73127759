name: azpro
description: >-
  Length of stay after a coronary bypass or angioplasty, in 17 hospitals.
  Data: 1991 Arizona Medpar files; Hilbe, Negative Binomial Regression, from R's COUNT package.
site: hospital

outcome: {type: number, label: length of stay, column: los, unit: days, range: [0, 120]}

variables:
  procedure: {type: flag} # bypass, and not angioplasty
  sex: {type: flag} # male
  age75: {type: flag} # over 75
  admit: {type: flag} # urgent

subgroups:
  bypass: procedure
  angioplasty: not procedure

example:
  file: azpro.csv
