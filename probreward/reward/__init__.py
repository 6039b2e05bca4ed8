"""The reward model: an encoder and an estimator."""
