"""The sparse Bayesian model behind `auto`, in time and memory linear in the number of columns."""
