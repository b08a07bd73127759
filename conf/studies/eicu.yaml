name: eicu
description: >-
  Death in hospital, from the APACHE variables of a person's first stay in intensive care.
  Data: eICU Collaborative Research Database demo. Pollard et al., Scientific Data (2018). ODbL 1.0.
id: uniquepid
site: hospitalid
stays: first

outcome:
  column: hospitaldischargestatus
  classes: [Alive, Expired]

variables:
  age: {type: number, unit: years, range: [15, 110]}
  male: {type: flag}
  intubated: {type: flag}
  vent: {type: flag}
  dialysis: {type: flag}
  meds: {type: flag} # drugs prevented a coma score
  eyes: {type: number, range: [1, 4]}
  motor: {type: number, range: [1, 6]}
  verbal: {type: number, range: [1, 5]}
  temperature: {type: number, unit: °C, range: [25, 45]}
  respiratoryrate: {type: number, unit: /min, range: [1, 80]}
  heartrate: {type: number, unit: /min, range: [10, 300]}
  meanbp: {type: number, unit: mmHg, range: [10, 250]}
  urine: {type: number, unit: mL, range: [0, 20000]}
  wbc: {type: number, unit: 10^9/L, range: [0, 200]}
  hematocrit: {type: number, unit: "%", range: [5, 70]}
  sodium: {type: number, unit: mmol/L, range: [90, 190]}
  glucose: {type: number, unit: mg/dL, range: [10, 1500]}
  bun: {type: number, unit: mg/dL, range: [0, 250]}
  creatinine: {type: number, unit: mg/dL, range: [0.1, 25]}
  albumin: {type: number, unit: g/dL, range: [0.5, 6]}
  bilirubin: {type: number, unit: mg/dL, range: [0, 60]}
  ph: {type: number, range: [6.5, 8]}
  pao2: {type: number, unit: mmHg, range: [10, 700]}
  pco2: {type: number, unit: mmHg, range: [5, 200]}
  fio2: {type: number, unit: "%", range: [21, 100]}

subgroups:
  women: not male
  men: male
  under 65: age < 65
  65 and over: age >= 65

example:
  file: patient.csv.gz
  stay: patientunitstayid
  order: [hospitaldischargeyear, unitvisitnumber] # the data has no dates
  missing: [-1]
  columns:
    age: {values: {"> 89": 90}}
    male: {name: gender, values: {Male: yes, Female: no}}
  joins:
    - {file: apacheapsvar.csv, unmatched: exclude}
