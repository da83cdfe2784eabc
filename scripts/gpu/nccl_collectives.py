#!/usr/bin/env python3
"""Checks real NCCL collectives over net plugins, with all ranks on one GPU.

It also checks that a job's SIGTERM handler survives the plugin.
Each rank claims a host of its own, so NCCL sends everything through the plugin, on loopback.
A network is NAME=PLUGIN.so, with the name that the plugin exports, or Socket for NCCL's own.

    scripts/gpu/nccl_collectives.py --ranks 4
    scripts/gpu/nccl_collectives.py Railyard=build/lib/libnccl-net-railyard.so Socket
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist

OURS = f"Railyard={Path(__file__).resolve().parents[2]}/build/lib/libnccl-net-railyard.so"
CHECKED_COUNTS = [1, 7, 1000, 8193, 100_003, 1 << 20, (1 << 24) + 5]
RUN_LIMIT_S = 120


def pattern(source: int, target: int, count: int) -> torch.Tensor:
    return torch.arange(count, device="cuda", dtype=torch.int32) * (source + 3) + 7919 * target


def check_results(rank: int, ranks: int) -> None:
    for count in CHECKED_COUNTS:
        total = pattern(rank, 0, count)
        dist.all_reduce(total)
        expected = sum((pattern(r, 0, count) for r in range(1, ranks)), pattern(0, 0, count))
        if not torch.equal(total, expected):
            sys.exit(f"rank {rank}: all-reduce of {count} integers is wrong")

        sent = torch.cat([pattern(rank, peer, count) for peer in range(ranks)])
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent)
        if not torch.equal(received, torch.cat([pattern(r, rank, count) for r in range(ranks)])):
            sys.exit(f"rank {rank}: all-to-all of {count} integers is wrong")


def check_handler(rank: int, caught: list[int], when: str) -> None:
    caught.clear()
    signal.raise_signal(signal.SIGTERM)
    if not caught:
        sys.exit(f"rank {rank}: the job's SIGTERM handler did not run {when}")


def run_rank(rank: int, ranks: int, network: str, folder: Path) -> None:
    name, _, plugin = network.partition("=")
    os.environ.update(
        NCCL_HOSTID=f"railyard-rank-{rank}",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_NET=name,  # no silent fall-back to another network
        NCCL_NET_PLUGIN=str(Path(plugin).resolve()) if plugin else "none",
        NCCL_DEBUG="INFO",
        NCCL_DEBUG_FILE=str(folder / f"rank{rank}.log"),
    )
    caught: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: caught.append(number))
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=ranks)
    check_results(rank, ranks)
    check_handler(rank, caught, "with the network in use")
    dist.destroy_process_group()
    check_handler(rank, caught, "after the network was closed")


def run_job(ranks: int, network: str, folder: Path) -> None:
    context = multiprocessing.get_context("fork")  # CUDA is untouched so far; torch loads once
    processes = [
        context.Process(target=run_rank, args=(rank, ranks, network, folder))
        for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    deadline = time.monotonic() + RUN_LIMIT_S
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()

    name = network.partition("=")[0]
    logs = [log.read_text() for log in sorted(folder.glob("rank*.log"))]
    if any(process.exitcode != 0 for process in processes):
        for log in logs:
            print("\n".join(log.splitlines()[-15:]), file=sys.stderr)
        sys.exit(f"{name}: a rank failed, or took more than {RUN_LIMIT_S} s")
    if len(logs) != ranks or not all(f"via NET/{name}/" in log for log in logs):
        sys.exit(f"{name}: NCCL's log does not show that this network carried every rank")
    print(f"{name}: right on {ranks} ranks; {logs[0].count(f'via NET/{name}/')} connections logged")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("networks", nargs="*", default=[OURS], metavar="NETWORK")
    parser.add_argument("--ranks", type=int, default=2)
    arguments = parser.parse_args()

    for network in arguments.networks:
        with tempfile.TemporaryDirectory() as folder:
            run_job(arguments.ranks, network, Path(folder))


if __name__ == "__main__":
    main()
