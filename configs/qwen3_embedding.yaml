# A 0.6B decoder that reads many languages and code. It wants a GPU.
encoder: Qwen/Qwen3-Embedding-0.6B
window_tokens: 8192
