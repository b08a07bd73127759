defaults:
  - non_iid
  - _self_
alpha: 0.1
