site_name: whyworld
site_description: Learn a causal world model from recordings
site_dir: build/site
# So that the site also works from a folder, with no server and no network.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks:
  - docs/reference.py
exclude_docs: |
  *.py
  __pycache__/
nav:
  - Start: index.md
  - how-it-works.md
  - video.md
  - data.md
  - formats.md
  - diagnosis.md
  - monitoring.md
  - forecasts.md
  - large-fits.md
  - methods.md
  - worlds.md
  - results.md
  - extending.md
  - reference.md
