name: stroke_survival
description: >-
  Time to death in the six months after an acute stroke, from what was known on admission.
  Data: International Stroke Trial database, version 2. Sandercock, Niewada and Czlonkowska,
  University of Edinburgh, doi:10.7488/ds/104. ODC-By 1.0.
site: HOSPNUM

outcome: {type: survival, label: death, time: TD, event: DIED, horizons: [14, 30, 180], until: 180}

auxiliary:
  TD: {type: number, unit: days, range: [0, 3650]} # to death or the last contact

exclude:
  follow-up time unknown: TD is missing

variables:
  RDELAY: {type: number, unit: hours, range: [0, 48]} # since the stroke
  RCONSC: {type: category, levels: [F, D, U]} # fully alert, drowsy, unconscious
  SEX: {type: category, levels: [F, M]}
  AGE: {type: number, unit: years, range: [16, 110]}
  RSLEEP: {type: flag} # symptoms noted on waking
  RATRIAL: {type: flag} # atrial fibrillation
  RCT: {type: flag} # had a CT scan
  RVISINF: {type: flag} # infarct visible on CT
  RHEP24: {type: flag} # heparin in the last 24 hours
  RASP3: {type: flag} # aspirin in the last 3 days
  RSBP: {type: number, unit: mmHg, range: [60, 300]} # systolic blood pressure
  RDEF1: &deficit {type: category, levels: [N, Y, C]} # face; C is "cannot assess"
  RDEF2: *deficit # arm or hand
  RDEF3: *deficit # leg or foot
  RDEF4: *deficit # dysphasia
  RDEF5: *deficit # hemianopia
  RDEF6: *deficit # visuospatial disorder
  RDEF7: *deficit # brainstem or cerebellar signs
  RDEF8: *deficit # other
  STYPE: {type: category, levels: [PACS, TACS, LACS, POCS, OTH]}

formulas: # STYPE is worked out from the deficits, so a regression cannot have all of them beside it
  main: rcs(AGE, 4) + RCONSC + SEX + RSBP + RDELAY + RATRIAL + RVISINF + RDEF2 + RDEF3 + RDEF5 + STYPE

subgroups:
  women: SEX == F
  men: SEX == M
  under 65: AGE < 65
  65 to 80: AGE >= 65 and AGE <= 80
  over 80: AGE > 80
  drowsy or unconscious: RCONSC in [D, U]

example:
  file: IST.csv.gz
