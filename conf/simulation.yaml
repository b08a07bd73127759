defaults:
  - run
  - _self_
  - distribution: auto
  - experiment: null
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data: null               # one pooled file, or a folder; synthetic studies need none
sites: null              # training hospitals; null is all of the data's, or 5 where it names none
test_sites: 0            # hospitals that only test
runtime: null            # processes or inline; null is processes for one run of up to 32 hospitals
rtt_ms: 0                # delay every link by this round-trip time

hydra:
  help:
    header: |
      Run a whole network on this machine: python -m simulation study=FILE data=FILE model=logistic out=DIR
      Sweep: python -m simulation -m distribution=iid,non_iid,real seed='range(10)' (docs/sweeps.md)
