name: stroke_paper
description: >-
  Death within 30 days of an acute stroke, modelled as for a journal: the worked example of docs/regression.md.
  Data: International Stroke Trial database, version 2. Sandercock, Niewada and Czlonkowska,
  University of Edinburgh, doi:10.7488/ds/104. ODC-By 1.0.
site: HOSPNUM

outcome:
  label: death within 30 days
  classes: [alive, dead]
  when:
    dead: DIED and TD <= 30

auxiliary:
  DIED: {type: flag}
  TD: {type: number, unit: days, range: [0, 3650]} # to death or the last contact

exclude:
  follow-up time unknown: TD is missing
  followed for under 30 days: not DIED and TD < 30

variables:
  age: {type: number, column: AGE, unit: years, range: [16, 110]}
  sex: {type: category, column: SEX, levels: [female, male]}
  consciousness: {type: category, column: RCONSC, levels: [alert, drowsy, unconscious]}
  systolic_pressure: {type: number, column: RSBP, unit: mmHg, range: [60, 300]}
  delay: {type: number, column: RDELAY, unit: hours, range: [0, 48]} # since the stroke
  syndrome: {type: category, column: STYPE, levels: [partial anterior, total anterior, lacunar, posterior, other]}
  atrial_fibrillation: {type: flag, column: RATRIAL}
  visible_infarct: {type: flag, column: RVISINF}
  recent_aspirin: {type: flag, column: RASP3}
  leg_deficit: {type: category, column: RDEF3, levels: [no, yes, not assessable]}

formulas:
  full: >-
    rcs(age, 4) + consciousness + age:consciousness + rcs(systolic_pressure, 4) + log(delay + 1) + sex
    + relevel(syndrome, lacunar) + atrial_fibrillation + visible_infarct + recent_aspirin + leg_deficit
  small: age + consciousness

subgroups:
  women: sex == female
  men: sex == male
  under 65: age < 65
  65 to 80: age >= 65 and age <= 80
  over 80: age > 80

example:
  file: IST.csv.gz
  columns:
    sex: {values: {F: female, M: male}}
    consciousness: {values: {F: alert, D: drowsy, U: unconscious}}
    syndrome: {values: {PACS: partial anterior, TACS: total anterior, LACS: lacunar, POCS: posterior, OTH: other}}
    leg_deficit: {values: {N: no, Y: yes, C: not assessable}}
