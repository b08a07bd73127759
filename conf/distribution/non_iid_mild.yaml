defaults:
  - non_iid
  - _self_
alpha: 5
