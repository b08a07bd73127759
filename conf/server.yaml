defaults:
  - run
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

network: network         # holds the folder `coordinator`
hospitals: null          # names; null is all that are enrolled
test_hospitals: []       # those of them that only test

hydra:
  help:
    header: |
      Coordinate a study: python -m server study=FILE model=xgboost network=DIR out=DIR
      Enrolment: python -m server {init,sign,remove,list} --help
