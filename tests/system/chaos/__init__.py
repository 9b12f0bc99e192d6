"""The chaos run: `clients` and `faults` write a `history`, which `checker` judges."""
