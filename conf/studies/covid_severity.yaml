name: covid_severity
description: >-
  Mild, severe or critical COVID-19 in 32 states of Mexico, from what was known at the first visit.
  Data: Secretaria de Salud de Mexico, Direccion General de Epidemiologia, open data of 27 May 2020. Libre Uso MX.
site: ENTIDAD_UM

outcome:
  column: severity
  classes: [mild, severe, critical]

variables:
  age: {type: number, unit: years, range: [0, 115]}
  days_of_symptoms: {type: number, unit: days, range: [0, 90]}
  female: {type: flag}
  pneumonia: {type: flag}
  diabetes: {type: flag}
  copd: {type: flag}
  asthma: {type: flag}
  immunosuppression: {type: flag}
  hypertension: {type: flag}
  cardiovascular_disease: {type: flag}
  obesity: {type: flag}
  kidney_disease: {type: flag}
  other_comorbidity: {type: flag}
  smoking: {type: flag}

subgroups:
  women: female
  men: not female
  under 40: age < 40
  40 to 64: age >= 40 and age < 65
  65 and over: age >= 65

example:
  file: cases.csv.gz
  missing: [97, 98, 99]
  columns:
    age: {name: EDAD, missing: []} # ages of 97 to 99 are real
    days_of_symptoms: {name: DIAS_SINTOMAS, missing: []}
    female: {name: SEXO, values: &coded {1: yes, 2: no}}
    pneumonia: {name: NEUMONIA, values: *coded}
    diabetes: {name: DIABETES, values: *coded}
    copd: {name: EPOC, values: *coded}
    asthma: {name: ASMA, values: *coded}
    immunosuppression: {name: INMUSUPR, values: *coded}
    hypertension: {name: HIPERTENSION, values: *coded}
    cardiovascular_disease: {name: CARDIOVASCULAR, values: *coded}
    obesity: {name: OBESIDAD, values: *coded}
    kidney_disease: {name: RENAL_CRONICA, values: *coded}
    other_comorbidity: {name: OTRA_COM, values: *coded}
    smoking: {name: TABAQUISMO, values: *coded}
