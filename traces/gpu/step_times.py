#!/usr/bin/env python3
"""Records training jobs at several link speeds, to check `railyard predict` on step times.

The ranks share one GPU and talk through sockets, NCCL's or a plugin's, which the kernel paces. Each
speed gets a folder, with a benchmark to calibrate on and a profile of each job.
traces/measure/step-times reads them.
"""
import argparse
import json
import os
import socket
import stat
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

SO_MAX_PACING_RATE = 47
ITERATIONS = 3
BATCH = 64  # of all ranks: they share the GPU, so any number of them compute for as long


def pace_sockets(megabytes_a_second: int) -> None:
    for name in os.listdir("/proc/self/fd"):
        try:
            if stat.S_ISSOCK(os.fstat(int(name)).st_mode):
                with socket.socket(fileno=os.dup(int(name))) as own:
                    own.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, megabytes_a_second * 10**6)
        except OSError:
            continue  # closed since it was listed


def time_ns(operation: Callable[[], object]) -> int:
    operation()
    torch.cuda.synchronize()
    start = time.monotonic_ns()
    for _ in range(ITERATIONS):
        operation()
    torch.cuda.synchronize()
    return (time.monotonic_ns() - start) // ITERATIONS


def benchmark(path: str | None) -> None:
    ranks = dist.get_world_size()
    lines: list[dict[str, object]] = [
        {"format": "railyard-trace", "version": 1, "ranks": ranks},
        {"type": "comm", "comm": 0, "size": ranks, "channels": 2},
    ]
    for size in (1 << power for power in (10, 14, 18, 20, 22, 23, 24, 25, 26)):
        whole = torch.zeros(size // 4, device="cuda")
        share = torch.zeros(size // 4 // ranks, device="cuda")
        operations: dict[str, Callable[[], object]] = {
            "all_reduce": lambda: dist.all_reduce(whole),
            "all_gather": lambda: dist.all_gather_into_tensor(whole, share),
            "reduce_scatter": lambda: dist.reduce_scatter_tensor(share, whole),
        }
        for op, operation in operations.items():
            line = {"type": "collective", "comm": 0, "op": op, "bytes": size}
            lines.append({**line, "duration_ns": time_ns(operation), "iterations": ITERATIONS})
    if path:
        with open(path, "w", encoding="utf-8") as trace:
            trace.writelines(json.dumps(line) + "\n" for line in lines)


def make_step(job: str) -> Callable[[], None]:
    layer = torch.nn.TransformerEncoderLayer
    model = torch.nn.Sequential(*(layer(1024, 16, 4096, batch_first=True) for _ in range(6))).cuda()
    if job == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    else:
        model = FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy({layer}))
    optimiser = torch.optim.AdamW(model.parameters())
    batch = torch.randn(BATCH // dist.get_world_size(), 256, 1024, device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()
        torch.cuda.synchronize()

    return step


def profile(step: Callable[[], None], path: str) -> None:
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=4, repeat=1)
    with torch.profiler.profile(
        schedule=schedule, on_trace_ready=lambda done: done.export_chrome_trace(path)
    ) as profiler:
        for _ in range(5):
            step()
            profiler.step()


def run_rank(rank: int, options: argparse.Namespace, rendezvous: str) -> None:
    os.environ.update(NCCL_HOSTID=f"node{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_NET=options.net)
    os.environ.update(NCCL_MIN_NCHANNELS="2", NCCL_MAX_NCHANNELS="2")
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=rendezvous, rank=rank, world_size=options.ranks)
    folders = {
        speed: f"{options.folder}/{options.net}-{speed}-{options.ranks}" for speed in options.speeds
    }
    benchmark(None)  # NCCL opens its sockets on first use
    for speed, folder in folders.items():
        os.makedirs(folder, exist_ok=True)
        pace_sockets(speed)
        benchmark(f"{folder}/benchmark.jsonl" if rank == 0 else None)
    for job in ("ddp", "fsdp"):
        step = make_step(job)
        for speed, folder in folders.items():
            step()
            pace_sockets(speed)
            step()
            os.makedirs(f"{folder}/{job}", exist_ok=True)
            profile(step, f"{folder}/{job}/rank{rank}.json")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="for the results")
    parser.add_argument(
        "--speeds", type=int, nargs="+", default=[1000, 400, 200], help="MB/s of each socket"
    )
    parser.add_argument("--net", default="Socket", help="NCCL_NET; set NCCL_NET_PLUGIN for a plugin")
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(run_rank, args=(options, f"file://{folder}/store"), nprocs=options.ranks)


if __name__ == "__main__":
    main()
