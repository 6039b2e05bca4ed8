# A decoder as the encoder. The most accurate small one, if it may use its upper layers.
encoder: HuggingFaceTB/SmolLM2-135M-Instruct
window_tokens: 2048
thrifty: false
