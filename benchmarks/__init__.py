"""Side-by-side timings, on synthetic patients unless a data folder is given. `make bench` runs them."""
