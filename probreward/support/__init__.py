"""Where the training answers end, and how far beyond that an answer lies."""
