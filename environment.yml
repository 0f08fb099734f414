# The versions are those of constraints.txt, and pyproject.toml lists the remaining dependencies.
# pip brings them all, since conda-forge's torch can resolve to a CPU-only build.
name: dss
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - torch==2.16.0
      - torchvision==0.29.2
      - timm==1.1.0
      - open_clip_torch==4.3.0
      - jupyter==1.1.1
      - papermill==2.7.0
      - matplotlib==3.11.2
      - seaborn==0.13.2
      - -e .
