name: heart
description: >-
  Coronary disease on angiography, at four hospitals.
  Data: Heart Disease. Janosi, Steinbrunn, Pfisterer and Detrano, UCI Machine Learning Repository. CC BY 4.0.

outcome:
  label: coronary disease
  classes: [none, disease]
  when:
    disease: num > 0

auxiliary:
  num: {type: number, range: [0, 4]}

variables:
  age: {type: number, unit: years, range: [18, 100]}
  sex: {type: flag} # male
  cp: {type: category, levels: [1, 2, 3, 4]} # chest pain: typical, atypical, not anginal, none
  trestbps: {type: number, unit: mmHg, range: [60, 250]} # resting blood pressure
  chol: {type: number, unit: mg/dL, range: [50, 700]}
  fbs: {type: flag} # fasting glucose above 120 mg/dL
  restecg: {type: category, levels: [0, 1, 2]} # normal, ST-T abnormality, hypertrophy
  thalach: {type: number, unit: /min, range: [40, 220]} # highest heart rate in exercise
  exang: {type: flag} # angina in exercise
  oldpeak: {type: number, unit: mm, range: [-4, 8]} # ST depression in exercise
  slope: {type: category, levels: [1, 2, 3]} # of the ST segment: rising, flat, falling
  ca: {type: number, range: [0, 3]} # vessels seen on fluoroscopy
  thal: {type: category, levels: [3, 6, 7]} # thallium scan: normal, fixed defect, reversible defect

subgroups:
  women: not sex
  men: sex
  under 55: age < 55
  55 and over: age >= 55

example:
  header: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
  missing: ["?"]
  columns:
    chol: {missing: ["?", 0]}
    trestbps: {missing: ["?", 0]}
  sites:
    cleveland: processed.cleveland.data
    hungary: processed.hungarian.data
    switzerland: processed.switzerland.data
    long_beach: processed.va.data
