# Every GPU of one machine. Give their number here, or with --num_processes.
#   accelerate launch --config_file configs/launch/gpus.yaml -m probreward train --data ... --output ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
mixed_precision: "no" # the encoder has a `precision` of its own
