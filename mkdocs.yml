site_name: tsk-edge
site_description: Small, readable fuzzy models for microcontrollers and small CPUs
strict: true
use_directory_urls: false # so that the site also works when it is opened from a folder
theme:
  name: readthedocs
  highlightjs: false # it would come from another host
  navigation_depth: 2
extra_css: [site.css]
hooks: [docs/tools/outside_files.py]
exclude_docs: tools/
markdown_extensions: [toc: { permalink: true }]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: README.md
  - Tutorials:
      - tutorials/table.md
      - tutorials/vibration.md
      - tutorials/alarm.md
      - tutorials/convert.md
  - Train: [training.md, data.md, python.md, anomalies.md, monotone.md]
  - Train on signals: [signals.md, recordings.md, capture.md, events.md, dynamics.md]
  - Judge and correct: [reading.md, trust.md, rules.md]
  - Ship: [deployment.md, microcontrollers.md, micropython.md, serving.md, drift.md, adapting.md]
  - Import: [fis.md, highfis.md]
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/parameters.md
      - formats.md
      - models.md
      - families.md
  - Benchmarks:
      - benchmarks.md
      - benchmarks/default-model.md
      - benchmarks/signals.md
      - benchmarks/anomalies.md
      - benchmarks/boards.md
      - benchmarks/interfaces.md
      - benchmarks/speed.md
      - benchmarks/families.md
  - The project: [code.md, CHANGELOG.md]
