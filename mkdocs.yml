site_name: snnref
site_description: A reference and a tolerance-free judge for spiking-neuron kernels
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., emulator]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            show_docstring_modules: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Kernel authors:
      - checking.md
      - torch.md
      - models.md
      - diagnosis.md
      - files.md
      - watch.md
      - ci.md
  - Chip designers:
      - chips.md
      - nir.md
  - IPU programmers:
      - codelets.md
      - host-programs.md
      - generated.md
      - modules.md
      - poptorch.md
      - sdk.md
  - Training:
      - training.md
      - engine.md
      - sparse.md
  - Reference:
      - judge.md
      - bound.md
      - equations.md
      - frameworks.md
      - The emulator:
          - emulator.md
          - emulator-checks.md
          - emulator-codelets.md
          - emulator-profile.md
      - performance.md
      - benchmarks.md
      - architecture.md
      - api.md
