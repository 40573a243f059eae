"""The project that ``vpuemu init`` writes. Each file here is stored with ``.in`` after its name."""
