#!/usr/bin/env python3
"""A small training job whose ranks share one GPU, yet talk through NCCL's net plugin.

NCCL takes processes with different NCCL_HOSTID for different hosts. The job has data-parallel
steps, an exchange between experts, a hand-over along a pipeline, and a group of half the ranks.
"""
import argparse
import os
import tempfile
import threading
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def exchange(rank: int, ranks: int, activations: torch.Tensor) -> None:
    routed = torch.empty_like(activations)
    dist.all_to_all_single(routed, activations)
    handed = [
        dist.P2POp(dist.isend, activations, (rank + 1) % ranks),
        dist.P2POp(dist.irecv, routed, (rank - 1) % ranks),
    ]
    for request in dist.batch_isend_irecv(handed):
        request.wait()
    whole = activations.new_empty(ranks * activations.numel())
    dist.all_gather_into_tensor(whole, activations.flatten())
    dist.reduce_scatter_tensor(routed.view(-1), whole)


def write_dump(path: str) -> None:
    with open(path, "wb") as dump:
        dump.write(torch._C._distributed_c10d._dump_nccl_trace())


def train(rank: int, options: argparse.Namespace, rendezvous: str) -> None:
    os.environ["NCCL_HOSTID"] = f"node{rank}"
    torch.cuda.set_device(0)
    torch.manual_seed(rank)
    dist.init_process_group("nccl", init_method=rendezvous, rank=rank, world_size=options.ranks)
    halves = [dist.new_group(list(range(first, options.ranks, 2))) for first in (0, 1)]
    layers = [torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 512)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    dump = f"{options.dumps}/nccl_trace_rank_{rank}"
    for step in range(options.steps):
        if options.stall is not None and step == options.steps - 1:
            if options.dumps:
                threading.Timer(2, write_dump, [dump]).start()
            if rank == options.stall:
                time.sleep(3600)
        batch = torch.randn(16 * options.ranks, 512, device="cuda")
        output = model(batch)
        loss = torch.nn.functional.mse_loss(output, batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        exchange(rank, options.ranks, output.detach())
        total = loss.detach().clone()
        dist.all_reduce(total, group=halves[rank % 2])
        print(f"rank {rank} step {step} loss {total.item():.4f}", flush=True)
    torch.cuda.synchronize()
    if options.dumps:
        write_dump(dump)
    dist.destroy_process_group()


def run_rank(rank: int, options: argparse.Namespace, rendezvous: str) -> None:
    if not options.profiles:
        train(rank, options, rendezvous)
        return
    with torch.profiler.profile(record_shapes=True) as profile:
        train(rank, options, rendezvous)
    profile.export_chrome_trace(f"{options.profiles}/rank{rank}.json.gz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--stall", type=int, help="a rank that stops before the last step")
    parser.add_argument("--dumps", help="a folder for flight-recorder dumps")
    parser.add_argument("--profiles", help="a folder for the profiler's files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(run_rank, args=(options, f"file://{folder}/store"), nprocs=options.ranks)


if __name__ == "__main__":
    main()
