# Formatters and linters.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buf=1.66.0
  - clang=22.1.0
  - clang-tools=22.1.0
  - ruff=0.16.9
  - shellcheck=0.11.0
