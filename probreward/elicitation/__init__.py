"""Eliciting a belief: asking a person or a language model, and fitting what they answered."""
