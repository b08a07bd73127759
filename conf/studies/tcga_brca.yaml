name: tcga_brca
description: >-
  Time to death with breast cancer, in the six regions of FLamby's Fed-TCGA-BRCA (Ogier du Terrail et al., 2022).
  Several flags are redundant, so a regression needs a penalty.
  Data: TCGA Research Network; Liu et al., Cell 173:400 (2018); Andreux et al. (2020).
id: pid
site: region

outcome: {type: survival, label: death, time: T, event: E, unit: days, horizons: [1095, 1825]}

variables:
  age_at_index: {type: number, unit: years, range: [18, 100]}
  ethnicity_not hispanic or latino: {type: flag}
  ethnicity_not reported: {type: flag}
  race_asian: {type: flag}
  race_black or african american: {type: flag}
  race_not reported: {type: flag}
  race_white: {type: flag}
  ajcc_pathologic_m_MX: {type: flag}
  ajcc_pathologic_n_N0 (i-): {type: flag}
  ajcc_pathologic_n_N1: {type: flag}
  ajcc_pathologic_n_N1a: {type: flag}
  ajcc_pathologic_n_N2: {type: flag}
  ajcc_pathologic_n_N2a: {type: flag}
  ajcc_pathologic_stage_Stage IA: {type: flag}
  ajcc_pathologic_stage_Stage IIA: {type: flag}
  ajcc_pathologic_stage_Stage IIB: {type: flag}
  ajcc_pathologic_stage_Stage IIIA: {type: flag}
  ajcc_pathologic_stage_Stage IIIC: {type: flag}
  ajcc_pathologic_t_T1c: {type: flag}
  ajcc_pathologic_t_T2: {type: flag}
  ajcc_pathologic_t_T3: {type: flag}
  ajcc_staging_system_edition_5th: {type: flag}
  ajcc_staging_system_edition_6th: {type: flag}
  ajcc_staging_system_edition_7th: {type: flag}
  icd_10_code_C50.9: {type: flag}
  morphology_8500/3: {type: flag}
  morphology_8520/3: {type: flag}
  primary_diagnosis_Infiltrating duct carcinoma, NOS: {type: flag}
  primary_diagnosis_Lobular carcinoma, NOS: {type: flag}
  prior_malignancy_yes: {type: flag}
  synchronous_malignancy_Not Reported: {type: flag}
  treatment_or_therapy_not reported: {type: flag}
  treatment_or_therapy_yes: {type: flag}
  tumor_stage_stage i: {type: flag}
  tumor_stage_stage ia: {type: flag}
  tumor_stage_stage iia: {type: flag}
  tumor_stage_stage iib: {type: flag}
  tumor_stage_stage iiia: {type: flag}
  tumor_stage_stage iiic: {type: flag}

example:
  file: tcga_brca.csv
