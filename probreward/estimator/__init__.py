"""The score head and its fit: vectors in, utility and densities out."""
