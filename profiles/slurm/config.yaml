# mosformer run results/table1.tex --config preset=paper --profile profiles/slurm
#
# All that differs from one cluster to the next is in this first part. GPUs, cores and memory of a training are
# under `compute` in config.yaml.
default-resources:
  # slurm_account: my_account
  # slurm_partition: cpu
  tmpdir: system_tmpdir # node-local scratch for one video at a time: $TMPDIR, or a path such as "'/scratch'"
  disk_mb: 1000 # SLURM ignores it, but without it Snakemake warns that it cannot measure inputs that are yet to be made
set-resources:
  predict: &gpu_job
    nodes: 1
    # slurm_partition: gpu
  train:
    <<: *gpu_job
    runtime: 24h # At most your partitions' limit. No job asks for more, and a training goes on in further jobs.
  encode: *gpu_job
  counterfactuals: *gpu_job
  time_training: *gpu_job
  measure_costs: *gpu_job

executor: slurm
jobs: 50
local-cores: 2
latency-wait: 120
keep-going: true # one dataset's trouble does not stop the others
rerun-incomplete: true
slurm-requeue: true # after pre-emption, where the cluster allows it
slurm-status-command: squeue # sacct is asked too, where there is an accounting database
retries: 3 # a training that got further than before uses up none
