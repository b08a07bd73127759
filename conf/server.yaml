defaults:
  - run
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

network: network         # holds the folder `coordinator`
hospitals: null          # names; null is all that are enrolled
test_hospitals: []       # those of them that only test
approval_s: 86400        # how long hospitals may take to join a new network, and to approve; 0 stops at once

hydra:
  help:
    header: |
      Coordinate a study: python -m server study=FILE model=xgboost network=DIR out=DIR
      Enrolment: python -m server {invite,init,sign,remove,list} --help
