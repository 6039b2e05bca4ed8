# About three times as fast as the default. It reads 510 tokens at once, half of them prompt.
encoder: sentence-transformers/all-MiniLM-L6-v2
