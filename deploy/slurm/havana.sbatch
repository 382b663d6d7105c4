#!/usr/bin/env bash
# A scheduled run on several nodes with GPUs. Submit it from the checkout; flags of sbatch override the lines below.
#SBATCH --job-name=havana
#SBATCH --dependency=singleton
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Runs shortly before the time limit: the trainer saves a checkpoint, and a new allocation resumes from it.
requeue_job() {
  scancel --signal=TERM "$SLURM_JOB_ID" || true # signals the steps directly, because srun turns SIGTERM into SIGKILL
  wait
  # The count is limited, because a build that exceeds the time limit restarts from the beginning each time.
  if ((${SLURM_RESTART_COUNT:-0} < ${HAVANA_MAX_REQUEUES:-10})); then
    scontrol requeue "$SLURM_JOB_ID"
  fi
  exit 143
}
trap requeue_job USR1

# Usage: run_step NODE_COUNT STEP
run_step() {
  # In the background, because bash defers a trap until the foreground command ends.
  srun --nodes="$1" --ntasks="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit deploy/step.sh "$2" "$run" &
  wait $! || {
    exit_code=$?
    ((exit_code == 3)) || deploy/step.sh fail "$run" "$2" "$exit_code" || true # a killed step cannot report itself
    exit "$exit_code"
  }
}

((${SLURM_GPUS_ON_NODE:-0} == 0)) || export HAVANA_DEVICE=${HAVANA_DEVICE:-cuda}
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=150 # torchrun kills its ranks this long after SIGTERM: within the 180 s above
export PET_NNODES=$SLURM_JOB_NUM_NODES
export PET_NPROC_PER_NODE=${PET_NPROC_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}
export PET_MAX_RESTARTS=${PET_MAX_RESTARTS:-3}
export PET_RDZV_BACKEND=c10d
export PET_RDZV_ID=$SLURM_JOB_ID
PET_RDZV_ENDPOINT=$(hostname):$((20000 + SLURM_JOB_ID % 10000)) # a port per job, as jobs may share this node
export PET_RDZV_ENDPOINT

run=$(deploy/step.sh plan)
[[ $run ]] || exit 0
run_step 1 build
run_step "$SLURM_JOB_NUM_NODES" train
run_step "$SLURM_JOB_NUM_NODES" predict
run_step 1 publish
