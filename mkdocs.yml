site_name: gpuboost
site_description: Heterogeneous Newton boosting on the CPU and on NVIDIA GPUs
use_directory_urls: false # so that the built pages also open from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from a remote host
  navigation_depth: 3

nav:
  - Start: index.md
  - Using it:
      - The GPUBoost estimators: gpuboost.md
      - Guide: guide.md
      - Other jobs: jobs.md
      - Constraints: constraints.md
      - Tables: tables.md
      - Explaining a model: explaining.md
      - Plots: plots.md
      - The model file: model-file.md
      - Command line: cli.md
      - Serving: serving.md
      - ONNX: onnx.md
      - GPU and Docker: gpu.md
      - Dask: dask.md
  - Coming from:
      - XGBoost, LightGBM or CatBoost: moving.md
      - snapboost, hnbm or deepgboost: families.md
  - Reference:
      - API: api.md
      - Mathematics: mathematics.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
      - Algorithms: algorithms.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstrings.py]
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            heading_level: 3
            show_root_toc_entry: false
            show_bases: false
            show_source: false
