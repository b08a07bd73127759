"""The experiments of Zhou et al. (2024) and Nan et al. (2022), each as one page, on any study."""
