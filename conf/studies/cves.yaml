name: cves
description: >-
  Stroke or control, from eight demographic and history variables. Stroke history, scales and medicines would leak
  the outcome. Data: Cerebral Vasoregulation in Elderly with Stroke. Novak et al., doi:10.13026/C2DW96. ODC-By 1.0.
id: subject_number

outcome:
  column: group
  classes: [control, stroke]

variables:
  age: {type: number, unit: years, range: [40, 100]}
  male: {type: flag}
  bmi: {type: number, unit: kg/m2, range: [12, 60]}
  hypertension: {type: flag}
  hyperlipidaemia: {type: flag}
  atrial_fibrillation: {type: flag}
  past_smoker: {type: flag}
  smoker: {type: flag}

subgroups:
  women: not male
  men: male

example:
  file: subjects.csv
  missing: [unknown, n/a]
  columns:
    male: {name: gender, values: {M: yes, F: no}}
    hypertension: htn_patient_medical_history
    hyperlipidaemia: HYPERLIPIDEMIA PATIENT MEDICAL HISTORY
    atrial_fibrillation: {name: ATRIAL FIBTRILLATION PATIENT MEDICAL HISTORY, values: {YE: yes}}
    past_smoker: previous_tobacco_use
    smoker: current_tobacco_use
