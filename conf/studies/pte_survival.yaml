name: pte_survival
description: >-
  Death up to 180 days after pulmonary thromboembolism, from the 19 indicators of Zhou et al. (2024).
  The bundled cohort is synthetic: it shows the software working, and is no evidence about patients.
synthetic: true
id: id
site: hospital
stays: first

outcome: {type: survival, label: death, time: days, event: died_in_follow_up, unit: days, horizons: [30, 90, 180]}

exclude:
  under 18: age < 18

variables:
  age: {type: number, unit: years, range: [0, 110]}
  age_over_80: {type: flag, when: age > 80}
  male: {type: flag}
  altered_mental_status: {type: flag}
  heart_failure: {type: flag}
  lung_disease: {type: flag}
  cancer: {type: flag}
  systolic_bp: {type: number, unit: mmHg, range: [40, 260]}
  systolic_bp_below_100: {type: flag, when: systolic_bp < 100}
  pulse: {type: number, unit: /min, range: [20, 220]}
  pulse_110_or_more: {type: flag, when: pulse >= 110}
  temperature: {type: number, unit: °C, range: [32, 43]}
  temperature_below_36: {type: flag, when: temperature < 36}
  respiratory_rate: {type: number, unit: /min, range: [5, 70]}
  respiratory_rate_over_30: {type: flag, when: respiratory_rate > 30}
  calcium: {type: number, unit: mmol/L, range: [1, 4]}
  calcium_low: {type: flag, when: calcium <= 2.13}
  oxygen_saturation: {type: number, unit: "%", range: [40, 100]}
  oxygen_saturation_below_90: {type: flag, when: oxygen_saturation < 90}

# An item whose input is missing scores no points.
scores:
  pesi:
    label: PESI
    high_risk_from: 86 # classes III to V
    items:
      - {per: age, points: 1}
      - {when: male, points: 10}
      - {when: cancer, points: 30}
      - {when: heart_failure, points: 10}
      - {when: lung_disease, points: 10}
      - {when: pulse >= 110, points: 20}
      - {when: systolic_bp < 100, points: 30}
      - {when: respiratory_rate > 30, points: 20}
      - {when: temperature < 36, points: 20}
      - {when: altered_mental_status, points: 60}
      - {when: oxygen_saturation < 90, points: 20}
  spesi:
    label: sPESI
    high_risk_from: 1
    items:
      - {when: age > 80}
      - {when: cancer}
      - {when: heart_failure or lung_disease}
      - {when: pulse >= 110}
      - {when: systolic_bp < 100}
      - {when: oxygen_saturation < 90}
  pumch: # no source gives its low-risk cut-off
    label: PUMCH
    items:
      - {when: age > 80, points: 2}
      - {when: male, points: 1}
      - {when: cancer, points: 5}
      - {when: heart_failure, points: 2}
      - {when: lung_disease, points: 3}
      - {when: pulse >= 110, points: 3}
      - {when: systolic_bp < 100, points: 3}
      - {when: altered_mental_status, points: 2}
      - {when: oxygen_saturation < 90, points: 1}
      - {when: calcium <= 2.13, points: 1}

subgroups:
  women: not male
  men: male
  under 65: age < 65
  65 to 80: age >= 65 and age <= 80
  over 80: age > 80
  cancer: cancer
