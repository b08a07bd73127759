name: trial
synthetic: true
outcome:
  column: y
  classes:
  - 0
  - 1
variables:
  x0:
    type: number
    range:
    - -100
    - 100
  x1:
    type: number
    range:
    - -100
    - 100
  x2:
    type: number
    range:
    - -100
    - 100
  x3:
    type: number
    range:
    - -100
    - 100
  x4:
    type: number
    range:
    - -100
    - 100
  x5:
    type: number
    range:
    - -100
    - 100
  smoker:
    type: flag
  ward:
    type: category
    levels:
    - a
    - b
    - c
