# Start from an existing reward model: its backbone, its chat template and its reward.
encoder: Skywork/Skywork-Reward-V2-Qwen3-0.6B
window_tokens: 16384
