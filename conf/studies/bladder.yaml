name: bladder
description: >-
  First recurrence of superficial bladder cancer, with death as a competing risk, in 21 centres of an EORTC trial.
  Data: Sylvester et al., Eur Urol 49:466 (2006); Ha et al., Stat Med (2011), from R's frailtyHL package.
id: OBS
site: center

outcome:
  type: survival
  label: recurrence
  time: surtime
  event: status
  censored: 0
  cause: 1
  unit: days
  horizons: [365, 1095]

auxiliary:
  status: {type: category, levels: [0, 1, 2]} # nothing, a recurrence, death first

variables:
  CHEMO: {type: flag} # had chemotherapy
  AGE: {type: flag} # over 65
  SEX: {type: flag}
  PRIORREC: {type: category, levels: [0, 1, 2]} # the rate of earlier recurrences
  NOTUM: {type: category, levels: [0, 1, 2]} # the number of tumours
  TUM3CM: {type: flag} # 3 cm or more
  TLOCC: {type: flag} # T category
  CIS: {type: flag} # carcinoma in situ
  GLOCAL: {type: category, levels: [0, 1, 2]} # grade

example:
  file: eortc_bladder.csv
