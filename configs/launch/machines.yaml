# Two machines of eight GPUs. Each needs the data, and no folder has to be shared. Run on each:
#   accelerate launch --config_file configs/launch/machines.yaml --main_process_ip FIRST \
#       --machine_rank N -m probreward train --data ... --output ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16 # in all
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no"
