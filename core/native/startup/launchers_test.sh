# shellcheck shell=bash
# Ranks meet under mpirun with no shared folder, and in a folder that a killed job has used.
source scripts/hosts.sh
make_hosts 2
program=$BUILD/examples/hash_table
export LD_LIBRARY_PATH=$BUILD/lib

# in_folder RANK RANKS: one rank, by hand.
in_folder() {
    NCCL_SOCKET_IFNAME=lo RAILYARD_RENDEZVOUS=$scratch/folder RAILYARD_RANK=$1 RAILYARD_RANKS=$2 "${@:3}"
}

mkdir "$scratch/folder"
expect_status 124 in_folder 0 3 timeout 0.5 "$program"
for _ in first again; do
    in_folder 1 2 "$program" &
    expect_status 0 in_folder 0 2 "$program"
    expect_output '100 keys on 2 ranks, 0 wrong'
    wait $!
done

[[ -z ${SANITIZED:-} ]] || exit 0 # PMIx leaks
TMPDIR=$scratch NCCL_SOCKET_IFNAME=admin expect_status 0 "${mpirun[@]}" --host host1:2,host2 \
    -x LD_LIBRARY_PATH -x NCCL_SOCKET_IFNAME "$program"
expect_output '100 keys on 3 ranks, 0 wrong'

TMPDIR=$scratch expect_status 1 "${mpirun[@]}" --host host1 -x LD_LIBRARY_PATH \
    env RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 "$program"
expect_output 'to PMIx this is not rank 1 but rank 0 of 1'
