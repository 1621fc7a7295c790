site_name: darts_tdg
theme:
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Worked examples:
      - day-ahead-load.md
      - retail-panel.md
      - crypto.md
  - Forecasting guides:
      - reading.md
      - forecaster.md
      - comparing.md
      - updating.md
      - intervals.md
      - health.md
      - faulty-data.md
      - foundation-models.md
  - scikit-learn guides:
      - classification.md
      - comparing-tables.md
  - Reference:
      - command-line.md
      - api.md
      - backbones.md
      - method.md
      - classification-methods.md
      - architecture.md
  - Benchmarks:
      - Forecasting: benchmarks.md
      - Speed: speed.md
      - Tables: classification-benchmarks.md
      - Crypto: crypto-benchmarks.md
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
