#!/usr/bin/env bash
# Under nested launchers a process takes the innermost one's rank and size.
source scripts/testing.sh

cc -I. -Icore/include -D_GNU_SOURCE -DRAILYARD_VERSION='""' -o "$scratch/who" -x c - \
    core/native/startup/numbering.c core/native/base/report.c <<'C'
#include "core/native/startup/numbering.h"
#include <stdio.h>
int main(void)
{
    int32_t rank, ranks;
    if (numbering_read(&rank, &ranks))
        return puts(ry_last_error()), 1;
    return printf("%d of %d\n", rank, ranks) < 0;
}
C

mpirun='OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1'
torchrun='RANK=3 WORLD_SIZE=4 LOCAL_RANK=3 TORCHELASTIC_RUN_ID=job'
srun='SLURM_PROCID=5 SLURM_NTASKS=6'
railyard='RAILYARD_RANK=1 RAILYARD_RANKS=2'

# under VARIABLES...: each argument is a launcher, which stays alive as the parent of the next.
under() {
    local command=$scratch/who
    for ((i = $#; i > 0; i--)); do
        printf -v command 'bash -c %q' "env ${!i} $command; exit"
    done
    env -i "PATH=$PATH" bash -c "$command"
}

is() {
    expect_status 0 under "${@:2}"
    expect_output "^$1\$"
}

is '0 of 0' ''
is '3 of 4' "$mpirun" "$torchrun"
is '0 of 1' "$torchrun" "$mpirun"
is '3 of 4' "$railyard" "$torchrun"
is '1 of 2' "$mpirun" "$railyard"
is '3 of 4' "$srun" "$mpirun" "$torchrun"
is '0 of 1' RANK=junk "$mpirun"

# In a container, the launchers are not among its ancestors.
is '3 of 4' "$srun $mpirun $torchrun"
is '0 of 1' "$srun $mpirun"
is '1 of 2' "$railyard $torchrun"
is '0 of 1' "$mpirun PMI_RANK=0 PMI_SIZE=1"
expect_status 1 under "$mpirun RANK=3 WORLD_SIZE=4"
expect_output 'OMPI_COMM_WORLD_SIZE say rank 0 of 1, but RANK and WORLD_SIZE say rank 3 of 4'
expect_status 1 under "$mpirun" RANK=3
expect_output "WORLD_SIZE is '', not a whole number"
