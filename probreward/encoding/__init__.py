"""Texts to features: token budgets, batching and pooling."""
