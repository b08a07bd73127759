name: covid
description: >-
  Mild, severe or critical COVID-19, from blood counts, history and vital signs, in the shape of Nan et al. (2022).
  The bundled cohort is synthetic: it shows the software working, and is no evidence about patients.
synthetic: true
id: patient

outcome:
  column: severity
  classes: [mild, severe, critical]

time_series:
  windows: {two_days: [0, 48]}
  summaries: [first]

variables:
  age: {type: number, unit: years, range: [16, 105]}
  male: {type: flag}
  hypertension: {type: flag}
  coronary_disease: {type: flag}
  diabetes: {type: flag}
  stroke: {type: flag}
  cancer: {type: flag}

  respiratory_rate: {type: series, unit: /min, range: [5, 70], summaries: &vital [min, max, mean]}
  systolic_bp: {type: series, unit: mmHg, range: [50, 250], summaries: *vital}
  oxygen_saturation: {type: series, unit: "%", range: [40, 100], summaries: *vital}
  pulse: {type: series, unit: /min, range: [20, 220], summaries: *vital}
  temperature: {type: series, unit: °C, range: [33, 43], summaries: *vital}

  white_cells: {type: series, unit: 10^9/L, range: [0.2, 60]}
  neutrophils: {type: series, unit: 10^9/L, range: [0, 55]}
  neutrophil_share: {type: series, unit: "%", range: [0, 100]}
  lymphocytes: {type: series, unit: 10^9/L, range: [0, 15]}
  lymphocyte_share: {type: series, unit: "%", range: [0, 100]}
  monocytes: {type: series, unit: 10^9/L, range: [0, 6]}
  monocyte_share: {type: series, unit: "%", range: [0, 50]}
  eosinophils: {type: series, unit: 10^9/L, range: [0, 4]}
  eosinophil_share: {type: series, unit: "%", range: [0, 40]}
  basophils: {type: series, unit: 10^9/L, range: [0, 1]}
  basophil_share: {type: series, unit: "%", range: [0, 10]}
  red_cells: {type: series, unit: 10^12/L, range: [1, 8]}
  haemoglobin: {type: series, unit: g/L, range: [30, 220]}
  haematocrit: {type: series, unit: "%", range: [10, 70]}
  mcv: {type: series, unit: fL, range: [55, 130]}
  mch: {type: series, unit: pg, range: [15, 45]}
  mchc: {type: series, unit: g/L, range: [250, 400]}
  rdw_cv: {type: series, unit: "%", range: [9, 30]}
  rdw_sd: {type: series, unit: fL, range: [25, 100]}
  platelets: {type: series, unit: 10^9/L, range: [1, 1200]}
  mpv: {type: series, unit: fL, range: [5, 16]}
  pdw: {type: series, unit: fL, range: [5, 26]}
  p_lcr: {type: series, unit: "%", range: [3, 70]}
  plateletcrit: {type: series, unit: "%", range: [0, 1.5]}

subgroups:
  women: not male
  men: male
  under 65: age < 65
  65 and over: age >= 65

example:
  sites:
    # The study's own names and units, with one long table of dated measurements.
    hospital1:
      file: hospital1/patients.csv
      admitted: admitted
      measurements:
        - {file: hospital1/measurements.csv, time: taken, name: item, value: result}
    # Its own names, codes and units, semicolons and decimal commas, and two wide tables.
    hospital2:
      file: hospital2/admissions.csv
      id: MRN
      admitted: Admitted
      dates: day_first
      missing: [NA]
      measurements:
        - {file: hospital2/blood-counts.csv, time: Drawn, dates: day_first, decimal: comma, id_on_first_row: true}
        - {file: hospital2/vital-signs.csv, time: Minutes, times: minutes, decimal: comma}
      columns:
        severity: {name: WHO class, values: {1: mild, 2: severe, 3: critical}}
        male: {name: Sex, values: {M: yes, F: no}}
        hypertension: HTN
        coronary_disease: CHD
        diabetes: DM
        stroke: CVA
        cancer: Tumour
        respiratory_rate: Resp
        systolic_bp: SBP
        oxygen_saturation: SpO2
        pulse: HR
        temperature: {name: Temp, unit: °F}
        white_cells: WBC
        neutrophils: NEU
        neutrophil_share: NEU%
        lymphocytes: LYM
        lymphocyte_share: LYM%
        monocytes: MON
        monocyte_share: MON%
        eosinophils: EOS
        eosinophil_share: EOS%
        basophils: BAS
        basophil_share: BAS%
        red_cells: RBC
        haemoglobin: {name: HGB, unit: g/dL}
        haematocrit: {name: HCT, unit: L/L}
        mcv: MCV
        mch: MCH
        mchc: {name: MCHC, unit: g/dL}
        rdw_cv: RDW-CV
        rdw_sd: RDW-SD
        platelets: PLT
        mpv: MPV
        pdw: PDW
        p_lcr: P-LCR
        plateletcrit: PCT
