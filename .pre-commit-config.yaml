# `make hooks` installs these. They use the tools in .venv, so they agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: Style
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: Format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: layers
        name: Layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
