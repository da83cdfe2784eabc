#!/usr/bin/env python3
"""A training job that goes wrong on purpose, and leaves every kind of evidence that `show` reads.

Start it with torchrun. Its ranks share one GPU, and each claims a host of its own.
"""
import argparse
import datetime
import os
import signal
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

WIDTH = 512
WARM_UP_STEPS = 3
MICROBATCHES = 4
Step = Callable[[Callable[[], None]], None]


def network() -> torch.nn.Module:
    return torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))).cuda()


def data_parallel(model: torch.nn.Module) -> Step:
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(delay: Callable[[], None]) -> None:
        delay()
        optimiser.zero_grad()
        model(torch.randn(64, WIDTH, device="cuda")).square().mean().backward()
        optimiser.step()

    return step


def pipeline(rank: int, ranks: int) -> Step:
    model = network()

    def step(delay: Callable[[], None]) -> None:
        passes = []
        for _ in range(MICROBATCHES):
            taken = torch.randn(64, WIDTH, device="cuda")
            if rank > 0:
                dist.recv(taken, rank - 1)
            torch.cuda.synchronize()
            delay()
            given = model(taken.requires_grad_())
            if rank < ranks - 1:
                dist.send(given.detach(), rank + 1)
            passes.append((taken, given))
        for taken, given in passes:
            gradient = torch.ones_like(given)
            if rank < ranks - 1:
                dist.recv(gradient, rank + 1)
            given.backward(gradient)
            if rank > 0:
                dist.send(taken.grad, rank - 1)

    return step


def make_step(kind: str, rank: int, ranks: int) -> Step:
    if kind == "pipeline":
        return pipeline(rank, ranks)
    if kind == "fsdp":
        policy = ModuleWrapPolicy({torch.nn.Linear})
        return data_parallel(FullyShardedDataParallel(network(), auto_wrap_policy=policy))
    return data_parallel(torch.nn.parallel.DistributedDataParallel(network()))


def share_loss(fault: str) -> None:
    loss = torch.ones(4096, device="cuda")
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "stopped":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif fault == "asleep":
        time.sleep(3600)
    elif fault == "greedy":
        torch.empty(1 << 40, device="cuda")
    elif fault == "operation":
        dist.broadcast(loss, 0)
    elif fault == "size":
        dist.all_reduce(loss[:1024])
    elif fault == "type":
        dist.all_reduce(loss.half())
    elif fault != "skipped":
        dist.all_reduce(loss)
    loss.sum().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("kind", choices=["ddp", "fsdp", "pipeline"])
    parser.add_argument("fault", help="healthy, late, or one that share_loss knows")
    parser.add_argument("culprit", type=int)
    parser.add_argument("--steps", type=int, default=12)
    options = parser.parse_args()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    fault = options.fault if rank == options.culprit else "healthy"
    ends_well = options.fault in ("healthy", "late")
    os.environ["NCCL_HOSTID"] = f"node{rank}"
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=60))
    step = make_step(options.kind, rank, ranks)

    def run(steps: int) -> None:
        for _ in range(steps):
            step(lambda: time.sleep(0.04 if fault == "late" else 0))
            share_loss("healthy")

    run(WARM_UP_STEPS)
    if not ends_well:
        dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=12))
        open(f"{options.folder}/.breaking", "w").close()
        share_loss(fault)
        run(2)
        return
    observer = torch.profiler.ExecutionTraceObserver()
    observer.register_callback(f"{options.folder}/execution/rank{rank}.json")
    observer.start()
    run(1)
    observer.stop()
    observer.unregister_callback()
    with torch.profiler.profile(record_shapes=True) as profile:
        run(options.steps)
    profile.export_chrome_trace(f"{options.folder}/profiles/rank{rank}.json.gz")
    with open(f"{options.folder}/dumps/rank_{rank}", "wb") as dump:
        dump.write(torch._C._distributed_c10d._dump_nccl_trace())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
