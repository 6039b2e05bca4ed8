# A decoder as the encoder. Its middle layers usually serve best, and held-out pairs find them.
encoder: HuggingFaceTB/SmolLM2-135M-Instruct
window_tokens: 2048
