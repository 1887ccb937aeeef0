# The manual as a site. `scripts/manual` builds it, and scripts/manual_pages.py adds to it.
site_name: stylekit
use_directory_urls: false  # so that it can be read from a folder, with no server
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/manual_pages.py]

theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from another site
  navigation_depth: 3
extra_css: [site.css]
markdown_extensions:
  - attr_list
  - toc:
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            show_root_full_path: false
            show_if_no_docstring: true
            merge_init_into_class: true
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            docstring_section_style: list
            docstring_options: { warnings: false }

nav:
  - index.md
  - Start here:
      - install.md
      - data.md
      - unpaired.md
      - first-adjuster.md
      - first-search.md
  - Reference:
      - concepts.md
      - Experiments: [recipes.md, init.md, datasets.md, runs.md, tuning.md, python.md]
      - Methods:
          - model.md
          - adjusters.md
          - other-models.md
          - systems.md
          - preference.md
          - antonyms.md
          - decoding.md
      - Evaluation: [metrics.md, comparing.md, people.md]
      - From the code: [keys.md, built-ins.md, api.md]
      - Extending: [plugins.md, architecture.md]
      - changelog.md
  - Results:
      - results.md
      - paper.md
      - tasks.md
      - unpaired-results.md
      - adjuster-results.md
      - performance.md
