# `real` where the data names each patient's hospital, otherwise `iid`.
name: auto
