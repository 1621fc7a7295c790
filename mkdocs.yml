site_name: darts_tdg
theme:
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Worked guides:
      - day-ahead-load.md
      - retail-panel.md
  - Forecasting:
      - command-line.md
      - reading.md
      - forecaster.md
      - updating.md
      - comparing.md
      - intervals.md
      - health.md
      - faulty-data.md
      - backbones.md
      - foundation-models.md
      - method.md
      - crypto.md
  - Tables and images:
      - classification.md
      - comparing-tables.md
      - classification-methods.md
  - Benchmarks:
      - Forecasting: benchmarks.md
      - Tables: classification-benchmarks.md
      - Crypto: crypto-benchmarks.md
  - Reference:
      - api.md
      - architecture.md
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
