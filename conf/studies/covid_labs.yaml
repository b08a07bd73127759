name: covid_labs
description: >-
  Death in hospital with COVID-19, from the first 24 hours of blood tests. Later tests would leak the outcome.
  Data: Tongji Hospital. Yan et al., Nature Machine Intelligence 2:283 (2020). MIT.
id: PATIENT_ID

outcome:
  column: outcome
  classes: [survived, died]

time_series:
  windows: {first_day: [0, 24]}
  summaries: [first]

max_missing: 0.6

# The workbooks state no units. These are the usual ones for values of their size.
variables:
  age: {type: number, unit: years, range: [18, 110]}
  male: {type: flag}
  troponin_i: {type: series, unit: pg/mL, range: [0, 50000]}
  nt_probnp: {type: series, unit: pg/mL, range: [0, 70000]}
  ldh: {type: series, unit: U/L, range: [50, 5000]}
  crp: {type: series, unit: mg/L, range: [0, 500]}
  procalcitonin: {type: series, unit: ng/mL, range: [0, 100]}
  ferritin: {type: series, unit: ug/L, range: [1, 50000]}
  interleukin_6: {type: series, unit: pg/mL, range: [0, 5000]}
  esr: {type: series, unit: mm/h, range: [0, 150]}
  haemoglobin: {type: series, unit: g/L, range: [30, 220]}
  haematocrit: {type: series, unit: "%", range: [10, 70]}
  mcv: {type: series, unit: fL, range: [50, 130]}
  rdw: {type: series, unit: "%", range: [9, 30]}
  neutrophils: {type: series, unit: 10^9/L, range: [0, 60]}
  neutrophil_share: {type: series, unit: "%", range: [0, 100]}
  lymphocytes: {type: series, unit: 10^9/L, range: [0, 60]}
  lymphocyte_share: {type: series, unit: "%", range: [0, 100]}
  monocyte_share: {type: series, unit: "%", range: [0, 60]}
  eosinophil_share: {type: series, unit: "%", range: [0, 30]}
  platelets: {type: series, unit: 10^9/L, range: [1, 1200]}
  platelet_volume: {type: series, unit: fL, range: [5, 20]}
  prothrombin_time: {type: series, unit: s, range: [8, 120]}
  aptt: {type: series, unit: s, range: [15, 180]}
  fibrinogen: {type: series, unit: g/L, range: [0.2, 15]}
  d_dimer: {type: series, unit: ug/mL, range: [0, 60]}
  sodium: {type: series, unit: mmol/L, range: [100, 185]}
  potassium: {type: series, unit: mmol/L, range: [1.5, 10]}
  chloride: {type: series, unit: mmol/L, range: [65, 145]}
  calcium: {type: series, unit: mmol/L, range: [1, 4]}
  bicarbonate: {type: series, unit: mmol/L, range: [3, 50]}
  glucose: {type: series, unit: mmol/L, range: [0.5, 60]}
  urea: {type: series, unit: mmol/L, range: [0.5, 80]}
  creatinine: {type: series, unit: umol/L, range: [10, 2000]}
  uric_acid: {type: series, unit: umol/L, range: [20, 1500]}
  albumin: {type: series, unit: g/L, range: [10, 60]}
  globulin: {type: series, unit: g/L, range: [5, 70]}
  bilirubin: {type: series, unit: umol/L, range: [0, 700]}
  ast: {type: series, unit: U/L, range: [0, 5000]}
  alt: {type: series, unit: U/L, range: [0, 5000]}
  alp: {type: series, unit: U/L, range: [5, 1500]}
  cholesterol: {type: series, unit: mmol/L, range: [0.5, 15]}

subgroups:
  women: not male
  men: male
  under 65: age < 65
  65 and over: age >= 65

# Each variable has its name in the English workbook, then its name in the Chinese one.
# For the Chinese one, a site file adds `admitted: 入院时间`.
example:
  file: time_series_375_prerpocess_en.xlsx
  id_on_first_row: true
  time: RE_DATE
  admitted: Admission time
  columns:
    outcome: {name: [outcome, 出院方式], values: {0: survived, 1: died}}
    age: [age, 年龄]
    male: {name: [gender, 性别], values: {1: yes, 2: no}}
    troponin_i: [Hypersensitive cardiac troponinI, 高敏心肌肌钙蛋白I]
    nt_probnp: [Amino-terminal brain natriuretic peptide precursor(NT-proBNP), 氨基末端脑钠肽前体（NT-proBNP）]
    ldh: [Lactate dehydrogenase, 乳酸脱氢酶]
    crp: [High sensitivity C-reactive protein, 超敏C反应蛋白]
    procalcitonin: [procalcitonin, 降钙素原]
    ferritin: [ferritin, 铁蛋白]
    interleukin_6: [Interleukin 6, 白细胞介素6]
    esr: [ESR, 血沉]
    haemoglobin: [hemoglobin, 血红蛋白]
    haematocrit: [hematocrit, 红细胞压积]
    mcv: [mean corpuscular volume, 平均RBC体积]
    rdw: [Red blood cell distribution width, RBC分布宽度CV]
    neutrophils: [neutrophils count, 中性粒细胞(#)]
    neutrophil_share: [neutrophils(%), 中性粒细胞(%)]
    lymphocytes: [lymphocyte count, 淋巴细胞(#)]
    lymphocyte_share: [(%)lymphocyte, 淋巴细胞(%)]
    monocyte_share: [monocytes(%), 单核细胞(%)]
    eosinophil_share: [eosinophils(%), 嗜酸细胞(%)]
    platelets: {name: [Platelet count, 血小板计数], missing: [-1]}
    platelet_volume: [Mean platelet volume, 平均PLT体积]
    prothrombin_time: [Prothrombin time, 凝血酶原时间]
    aptt: [Activation of partial thromboplastin time, 活化部分凝血活酶时间]
    fibrinogen: [fibrinogen, 纤维蛋白原]
    d_dimer: [D-D dimer, D-D二聚体定量]
    sodium: [serum sodium, 钠]
    potassium: [Serum potassium, 钾]
    chloride: [Serum chloride, 氯]
    calcium: [calcium, 钙]
    bicarbonate: [HCO3-, 碳酸氢根]
    glucose: [glucose, 葡萄糖]
    urea: [Urea, 尿素]
    creatinine: [creatinine, 肌酐]
    uric_acid: [Uric acid, 尿酸]
    albumin: [albumin, 白蛋白]
    globulin: [globulin, 球蛋白]
    bilirubin: [Total bilirubin, 总胆红素]
    ast: [aspartate aminotransferase, 谷草转氨酶]
    alt: [glutamic-pyruvic transaminase, 谷丙转氨酶]
    alp: [Alkaline phosphatase, 碱性磷酸酶]
    cholesterol: [Total cholesterol, 总胆固醇]
