name: icu
description: >-
  Death in hospital, from the first 48 hours of intensive care.
  Data: PhysioNet/CinC Challenge 2012, set A. Silva, Moody, Scott, Celi and Mark; Goldberger et al. ODC-By 1.0.
id: RecordID
site: ICUType

outcome:
  label: death in hospital
  column: In-hospital_death
  classes: [0, 1]

time_series:
  windows: {two_days: [0, 48]}
  summaries: [first, last, min, max, mean, count]
  max_count: 200

max_missing: 0.8

variables:
  Age: {type: number, unit: years, range: [15, 110]}
  Male: {type: flag, column: Gender}
  Height: {type: number, unit: cm, range: [100, 230]}
  HR: {type: series, unit: /min, range: [10, 300]}
  SysABP: {type: series, unit: mmHg, range: [20, 300]}
  DiasABP: {type: series, unit: mmHg, range: [5, 200]}
  MAP: {type: series, unit: mmHg, range: [10, 250]}
  NISysABP: {type: series, unit: mmHg, range: [20, 300]}
  NIDiasABP: {type: series, unit: mmHg, range: [5, 200]}
  NIMAP: {type: series, unit: mmHg, range: [10, 250]}
  RespRate: {type: series, unit: /min, range: [1, 80]}
  Temp: {type: series, unit: °C, range: [25, 45]}
  GCS: {type: series, range: [3, 15]}
  SaO2: {type: series, unit: "%", range: [20, 100]}
  FiO2: {type: series, unit: fraction, range: [0.21, 1]}
  MechVent: {type: series, range: [0, 1], summaries: [count]}
  Urine: {type: series, unit: mL, range: [0, 5000]}
  Weight: {type: series, unit: kg, range: [20, 300], summaries: [first, last]}
  pH: {type: series, range: [6.5, 8]}
  PaO2: {type: series, unit: mmHg, range: [10, 700]}
  PaCO2: {type: series, unit: mmHg, range: [5, 200]}
  HCO3: {type: series, unit: mmol/L, range: [2, 60]}
  Lactate: {type: series, unit: mmol/L, range: [0, 30]}
  Na: {type: series, unit: mmol/L, range: [90, 190]}
  K: {type: series, unit: mmol/L, range: [1, 12]}
  Mg: {type: series, unit: mg/dL, range: [0.3, 10]}
  Glucose: {type: series, unit: mg/dL, range: [10, 1500]}
  BUN: {type: series, unit: mg/dL, range: [0, 250]}
  Creatinine: {type: series, unit: mg/dL, range: [0.1, 25]}
  Albumin: {type: series, unit: g/dL, range: [0.5, 6]}
  Bilirubin: {type: series, unit: mg/dL, range: [0, 60]}
  ALP: {type: series, unit: U/L, range: [5, 3000]}
  ALT: {type: series, unit: U/L, range: [1, 20000]}
  AST: {type: series, unit: U/L, range: [1, 20000]}
  Cholesterol: {type: series, unit: mg/dL, range: [20, 600]}
  TroponinI: {type: series, unit: ug/L, range: [0, 50]}
  TroponinT: {type: series, unit: ug/L, range: [0, 25]}
  HCT: {type: series, unit: "%", range: [5, 70]}
  WBC: {type: series, unit: 10^9/L, range: [0, 200]}
  Platelets: {type: series, unit: 10^9/L, range: [1, 1500]}

subgroups:
  women: not Male
  men: Male
  under 65: Age < 65
  65 and over: Age >= 65
  ventilated: MechVent_count > 0

example:
  file: patients.csv
  missing: [-1]
  measurements:
    - {file: measurements.csv.gz, time: Time, times: elapsed, name: Parameter, value: Value}
