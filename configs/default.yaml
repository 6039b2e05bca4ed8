# Every option, at its default. Flags on the command line override a file.
#   probreward train --config configs/default.yaml --data preferences.jsonl --output reward-model
encoder: ibm-granite/granite-embedding-small-english-r2
revision: null
start_from_output: true
layers: null
thrifty: true
window_tokens: 4096
max_answer_tokens: 32768
keep_reasoning: false
residual: true
method: refined
split: null
subset: null
columns: null
lora_rank: 0
lora_epochs: 1.0
lora_learning_rate: 0.0003
cache: true
cache_dir: null
distributed: true
seed: 0
device: null
precision: auto
batch_tokens: null
progress: true
