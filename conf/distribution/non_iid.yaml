# Each class is dealt by its own Dirichlet draw, which skews both labels and sizes.
name: non_iid
alpha: 0.5               # smaller is more skewed
shares: null             # the expected relative sizes
