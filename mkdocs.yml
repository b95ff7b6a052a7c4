site_name: edgewise
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [tools/reference.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options:
              warn_missing_types: false
              returns_multiple_items: false
              returns_named_value: false
            filters: ["!^_", "^__(call|getitem)__$", "!^extra_repr$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - accelerate.md
      - pyg-extensions.md
      - compat.md
      - training.md
      - sampling.md
      - distributed.md
      - spatial.md
      - typed-graphs.md
      - c-api.md
      - custom-operators.md
      - devices.md
      - ascend.md
      - migrate.md
  - Topics:
      - graphs.md
      - operators.md
      - layers.md
      - files.md
      - plans.md
      - pytorch.md
      - torch-scatter.md
      - contract.md
      - performance.md
  - Reference:
      - api/edgewise.md
      - api/ops.md
      - api/nn.md
      - api/sampling.md
      - api/spatial.md
      - api/io.md
      - api/plan.md
      - api/distributed.md
      - api/c.md
      - api/commands.md
  - Internals:
      - architecture.md
      - formats.md
      - verification.md
      - development.md
not_in_nav: source/**
