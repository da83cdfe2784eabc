#!/usr/bin/env python3
"""Every collective once at each of four sizes, between four ranks that share one GPU."""
import os
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 4
SIZES = (1024, 100_000, 3_000_012, 40_000_000)


def sweep(rank: int, rendezvous: str) -> None:
    os.environ["NCCL_HOSTID"] = f"node{rank}"
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=rendezvous, rank=rank, world_size=RANKS)
    for size in SIZES:
        data = torch.ones(size // 4, device="cuda")
        share = torch.ones(size // 4 // RANKS, device="cuda")
        whole = share.repeat(RANKS)
        dist.all_reduce(data)
        dist.all_gather_into_tensor(whole, share)
        dist.reduce_scatter_tensor(share, whole)
        dist.broadcast(data, 1)
        dist.reduce(data, 2)
        dist.all_to_all_single(torch.empty_like(whole), whole)
        handed = [
            dist.P2POp(dist.isend, data, (rank + 1) % RANKS),
            dist.P2POp(dist.irecv, torch.empty_like(data), (rank - 1) % RANKS),
        ]
        for request in dist.batch_isend_irecv(handed):
            request.wait()
        torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(sweep, args=(f"file://{folder}/store",), nprocs=RANKS)
