site_name: keras-pcs
site_description: Trustworthy probabilities from a Keras classifier.
use_directory_urls: false  # So that the site also opens from a disk, without a server.
exclude_docs: /tools/
hooks: [docs/tools/readme_as_home.py]
watch: [README.md, keras_pcs]
extra_css: [site.css]

theme:
  name: material
  font: false  # The theme's fonts would be fetched from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.indexes]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            filters: ["!^_", "!^(on_.*|async_safe|get_config|start|pre_create_trial|run_trial|reload)$"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How it works: how-it-works.md
  - Troubleshooting: troubleshooting.md
  - Recipes:
      - recipes/README.md
      - recipes/training.md
      - recipes/searching.md
      - recipes/budget.md
      - recipes/existing.md
      - recipes/kinds.md
      - recipes/judging.md
      - recipes/calibrating.md
      - recipes/deciding.md
      - recipes/shipping.md
      - recipes/monitoring.md
      - recipes/tools.md
      - recipes/diagnosis.md
      - recipes/scaling.md
  - Reference:
      - api.md
      - predecessors.md
      - search.md
      - budget.md
      - models.md
      - checks.md
      - kinds.md
      - report.md
      - metrics.md
      - strategies.md
      - formats.md
  - Measurements:
      - benchmarks.md
      - benchmarks-method.md
      - benchmarks-tables.md
      - paper.md
      - paper-runs.md
  - Project:
      - development.md
