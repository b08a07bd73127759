name: gbsg
description: >-
  Recurrence or death within five years of surgery for breast cancer, to validate the models of the study rotterdam.
  Data: German Breast Cancer Study Group; Royston and Altman, BMC Med Res Methodol 13:33 (2013), from R's survival package.
id: pid

outcome:
  type: survival
  label: recurrence or death
  time: rfstime
  event: status
  unit: days
  horizons: [730, 1826]
  until: 1826

auxiliary:
  size: {type: number, unit: mm, range: [1, 200]}
  grade: {type: number, range: [1, 3]}

variables: # the same as in the study rotterdam
  size_20_to_50: {type: flag, when: size > 20 and size <= 50}
  size_over_50: {type: flag, when: size > 50}
  grade_3: {type: flag, when: grade == 3}
  nodes: {type: number, range: [0, 60], cap: 19} # positive lymph nodes
  age: {type: number, unit: years, range: [18, 100]}
  meno: {type: flag} # after the menopause
  pgr: {type: number, unit: fmol/l, range: [0, 6000]} # progesterone receptors
  er: {type: number, unit: fmol/l, range: [0, 6000]} # oestrogen receptors
  hormon: {type: flag} # hormonal treatment

formulas:
  basic: size_20_to_50 + size_over_50 + rcs(nodes, [0, 1, 9]) + grade_3
  full: >-
    size_20_to_50 + size_over_50 + rcs(nodes, [0, 1, 9]) + grade_3 + rcs(age, [38, 54, 73]) + meno + log(pgr + 1)
    + log(er + 1) + hormon

subgroups:
  before the menopause: not meno
  after the menopause: meno

example:
  file: gbsg.csv
