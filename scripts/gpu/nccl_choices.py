#!/usr/bin/env python3
"""Records what real NCCL chooses between ranks that share one GPU and claim separate hosts.

    scripts/gpu/nccl_choices.py FOLDER [RANKS]

FOLDER gets rank 0's log and its topology, to hold `railyard plan --platform FOLDER/topology.xml` to.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

SIZES = [1 << power for power in range(6, 25)]


def run_rank(rank: int, ranks: int, folder: Path) -> None:
    os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_NET_PLUGIN="none")
    if rank == 0:
        os.environ.update(
            NCCL_DEBUG="INFO",
            NCCL_DEBUG_SUBSYS="INIT,GRAPH,TUNING,NET",
            NCCL_DEBUG_FILE=str(folder / "nccl.log"),
            NCCL_TOPO_DUMP_FILE=str(folder / "topology.xml"),
        )
    dist.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=ranks)
    for size in SIZES:
        whole = torch.zeros(size // 4, device="cuda")
        dist.all_reduce(whole)
        dist.all_gather_into_tensor(whole, whole.chunk(ranks)[rank])
        dist.broadcast(whole, 0)
    torch.cuda.synchronize()
    dist.destroy_process_group()


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    ranks = int(sys.argv[2]) if len(sys.argv) > 2 else 2
    folder.mkdir()
    context = multiprocessing.get_context("fork")  # CUDA is untouched so far; torch loads once
    processes = [context.Process(target=run_rank, args=(r, ranks, folder)) for r in range(ranks)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
