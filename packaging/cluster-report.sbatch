#!/usr/bin/env bash
#SBATCH --job-name=railyard-report
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:30:00
#
# sbatch --nodes 8 cluster-report.sbatch
# Set here whatever the training job sets, so that the report speaks of that job.
set -euo pipefail

ulimit -l unlimited || true # doctor says so if it stays low
export NCCL_NET_PLUGIN=railyard NCCL_NET=Railyard NCCL_NET_PLUGIN_REF_COUNT=1

railyard-cluster-report "railyard-report-$SLURM_JOB_ID" -- \
    srun --mpi=pmix --ntasks-per-node 1 --cpu-bind none
