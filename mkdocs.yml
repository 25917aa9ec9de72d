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
nav:
  - index.md
  - Start:
      - logs.md
      - video.md
      - how-it-works.md
  - Your data:
      - data.md
      - columns.md
      - formats.md
      - regimes.md
      - worlds.md
  - Using a model:
      - diagnosis.md
      - pages.md
      - watch.md
      - what-if.md
      - control.md
  - Methods:
      - methods.md
      - auto.md
      - contact.md
      - interactions.md
      - things.md
      - published-methods.md
      - baselines.md
      - targets.md
  - Measured:
      - benchmarks.md
      - comparison.md
      - speed.md
      - scale.md
  - Going further:
      - reference.md
      - long-runs.md
      - extending.md
