# The dependency list is in pyproject.toml. pip brings torch, whose conda-forge build can resolve to CPU only.
name: dss
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -e .
