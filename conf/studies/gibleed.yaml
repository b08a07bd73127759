name: gibleed
description: >-
  A gastrointestinal bleed within a year of starting celecoxib, from OMOP's tables.
  Data: OHDSI's Eunomia, whose patients Synthea made up.
synthetic: true
id: person_id

code_sets:
  celecoxib: {RxNorm: 140587, descendants: true}
  bleeding: {SNOMED: 74474003, ICD10: K92.0..K92.2, descendants: true}
  peptic_ulcer: {SNOMED: 13200003, ICD10: K25..K28, descendants: true}
  colitis: {SNOMED: 64766004, ICD10: K51, descendants: true}
  diverticular: {SNOMED: 397881000, ICD10: K57, descendants: true}
  oesophagitis: {SNOMED: 16761005, ICD10: K20, descendants: true}
  polyp: {SNOMED: 68496003, ICD10: K63.5, descendants: true}
  aspirin: {RxNorm: 1191, descendants: true}

index: {first: celecoxib}

outcome: {type: survival, label: gastrointestinal bleed, time: days, event: bled, unit: days, horizons: [90, 364]}
auxiliary:
  bled: {type: flag, any: bleeding, days: [1, 365]}
  days: {type: number, time_to: bleeding, days: [1, 365]}

variables:
  age: {type: number, unit: years, range: [0, 110]}
  male: {type: flag}
  peptic_ulcer: {type: flag, any: peptic_ulcer}
  ulcerative_colitis: {type: flag, any: colitis}
  diverticular_disease: {type: flag, any: diverticular}
  oesophagitis: {type: flag, any: oesophagitis}
  colon_polyp: {type: flag, any: polyp}
  aspirin_courses: {type: number, count: aspirin, range: [0, 1000], cap: 5}

example:
  omop: .
