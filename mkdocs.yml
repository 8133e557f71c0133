site_name: sparsebandits
site_dir: results/site
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorial: getting-started.md
  - Guides:
      - guides/mailing.md
      - guides/routing.md
      - guides/clinic.md
      - guides/recommender.md
      - guides/judging.md
      - guides/my_policy.md
  - Running an agent:
      - live.md
      - outcomes.md
      - owners.md
      - paying.md
      - spending.md
      - durable.md
      - service.md
  - Working from data:
      - trees.md
      - evaluation.md
      - experiments.md
      - policies.md
      - extending.md
  - How it works:
      - auto.md
      - statistics.md
      - methods.md
  - Evidence:
      - benchmarks.md
      - reproduction.md
  - Reference:
      - reference.md
      - glossary.md
      - tables.md
      - details.md
      - limits.md
      - formats.md
  - Maintaining:
      - architecture.md
      - contributing.md
