"""Finding leaf errors in fluence: ROIs, networks and baselines."""
