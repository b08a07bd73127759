# Each patient stays at the hospital that the data names.
name: real
