# Cox's proportional hazards, for an outcome with `type: survival`. It has glm's settings.
defaults:
  - glm
  - _self_

name: cox
