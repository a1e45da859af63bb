# The tools come from the project's environment, so their versions are those of .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: uv run ruff format --force-exclude
        language: system
        types_or: [python, pyi, jupyter, markdown]
      - id: numpydoc
        name: numpydoc lint
        entry: uv run numpydoc lint
        language: system
        files: ^semfeat/.*\.py$
      - id: mypy
        name: mypy
        entry: uv run mypy
        language: system
        files: ^semfeat/.*\.pyi?$
        pass_filenames: false
