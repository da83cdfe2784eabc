#!/usr/bin/env python3
"""Times real NCCL's all-reduce over net plugins, on one GPU and loopback.

Processes take turns on a GPU, which hides any network. So both ranks live in one process, each
with a copy of NCCL and of the plugin, and claim different hosts. Every result is checked.

A subject is a network's name, then :PLUGIN.so unless it is NCCL's own, then any ,VARIABLE=VALUE.
The table gives the first subject's time over the best of those that are not named like it.

    scripts/gpu/nccl_bench.py libnccl.so.2 Railyard:build/lib/libnccl-net-railyard.so Socket \\
        Socket,NCCL_SOCKET_NTHREADS=4,NCCL_NSOCKS_PERTHREAD=2
"""

import argparse
import ctypes
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p
from multiprocessing.connection import Connection
from pathlib import Path

import numpy

SIZES = [4 << 2 * step for step in range(14)]
NCCL_INT32, NCCL_SUM, STREAM_NON_BLOCKING = 2, 0, 1
ANSWER_LIMIT_S = 60


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


class Rank:
    def __init__(self, index: int, cuda: ctypes.CDLL, folder: Path, plugin: str) -> None:
        self.index, self.cuda = index, cuda
        copy = folder / f"plugin-{os.getpid()}-{index}.so"
        os.environ["NCCL_NET_PLUGIN"] = str(shutil.copy(plugin, copy)) if plugin else "none"
        os.environ["NCCL_HOSTID"] = f"host-{index}"
        self.nccl = ctypes.CDLL(str(folder / f"nccl-{index}.so"))
        self.comm, self.stream, self.input, self.output = (c_void_p() for _ in range(4))
        # This copy reads those variables with its first communicator.
        call(self.nccl, "ncclCommInitRank", byref(c_void_p()), 1, self.new_id(), 0)
        call(cuda, "cuStreamCreate", byref(self.stream), STREAM_NON_BLOCKING)
        call(cuda, "cuMemAlloc_v2", byref(self.input), c_size_t(SIZES[-1]))
        call(cuda, "cuMemAlloc_v2", byref(self.output), c_size_t(SIZES[-1]))
        self.values = numpy.random.default_rng(index).integers(1 << 30, size=SIZES[-1] // 4, dtype="i4")
        source = c_void_p(self.values.ctypes.data)
        call(cuda, "cuMemcpyHtoD_v2", self.input, source, c_size_t(SIZES[-1]))

    def new_id(self) -> UniqueId:
        job = UniqueId()
        call(self.nccl, "ncclGetUniqueId", byref(job))
        return job

    def start(self, size: int) -> None:
        buffers = self.input, self.output, c_size_t(size // 4)
        call(self.nccl, "ncclAllReduce", *buffers, NCCL_INT32, NCCL_SUM, self.comm, self.stream)

    def join(self, context: c_void_p, job: UniqueId) -> None:
        call(self.cuda, "cuCtxSetCurrent", context)
        call(self.nccl, "ncclCommInitRank", byref(self.comm), 2, job, self.index)
        for size in SIZES:  # an algorithm's first use waits for the peer to connect
            self.start(size)

    def check(self, expected: "numpy.ndarray") -> None:
        result = numpy.empty_like(expected)
        target = c_void_p(result.ctypes.data)
        call(self.cuda, "cuMemcpyDtoH_v2", target, self.output, c_size_t(result.nbytes))
        if not numpy.array_equal(result, expected):
            raise RuntimeError(f"rank {self.index}'s sum of {result.nbytes} bytes is wrong")


def microseconds_each(ranks: list[Rank], size: int, repeats: int) -> float:
    started = time.perf_counter()
    for rank in ranks * repeats:
        rank.start(size)
    for rank in ranks:
        call(rank.cuda, "cuStreamSynchronize", rank.stream)
    return (time.perf_counter() - started) / repeats * 1e6


def serve(subject: str, folder: Path, leader: Connection) -> None:
    """Stays ready between its turns, since NCCL takes seconds to start."""
    network, *settings = subject.split(",")
    name, _, plugin = network.partition(":")
    os.environ.update(NCCL_NET=name, NCCL_SOCKET_IFNAME="lo", CUDA_MODULE_LOADING="EAGER")
    os.environ.update(setting.partition("=")[::2] for setting in settings)
    cuda, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    call(cuda, "cuInit", 0)
    call(cuda, "cuDevicePrimaryCtxRetain", byref(context), 0)
    call(cuda, "cuCtxSetCurrent", context)
    ranks = [Rank(index, cuda, folder, plugin) for index in range(2)]
    total = ranks[0].values + ranks[1].values
    call(cuda, "cuCtxSynchronize")
    leader.send(0.0)
    leader.recv()
    with ThreadPoolExecutor(len(ranks)) as threads:
        list(threads.map(Rank.join, ranks, [context] * 2, [ranks[0].new_id()] * 2))
    call(cuda, "cuCtxSynchronize")
    leader.send(0.0)
    while True:
        size = leader.recv()
        repeats = min(max((128 << 20) // size, 2), 200)
        microseconds_each(ranks, size, repeats // 4 + 1)
        for rank in ranks:
            call(cuda, "cuMemsetD8_v2", rank.output, 0, c_size_t(size))
        call(cuda, "cuCtxSynchronize")
        each = microseconds_each(ranks, size, repeats)
        for rank in ranks:
            rank.check(total[: size // 4])
        leader.send(each)


def answer(subject: str, pipe: Connection) -> float:
    try:
        if pipe.poll(ANSWER_LIMIT_S):
            return float(pipe.recv())
    except EOFError:
        sys.exit(f"{subject} failed")
    sys.exit(f"{subject} gave no answer in {ANSWER_LIMIT_S} s")


def ask(subject: str, pipe: Connection, size: int) -> float:
    pipe.send(size)
    return answer(subject, pipe)


def measure(subjects: list[str], folder: Path, rounds: int) -> None:
    pipes = {}
    for subject in subjects:
        pipes[subject], far_end = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(subject, folder, far_end), daemon=True).start()
        far_end.close()
    for subject, pipe in pipes.items():
        answer(subject, pipe)
    for subject, pipe in pipes.items():
        ask(subject, pipe, 0)

    names = {subject: subject.split(",")[0].split(":")[0] for subject in pipes}
    peers = [subject for subject in pipes if names[subject] != names[subjects[0]]]
    print("All-reduce, us: median (least to most)\n\n| Bytes", *pipes, "Ratio |", sep=" | ")
    for size in SIZES:
        turns = [{s: ask(s, pipe, size) for s, pipe in pipes.items()} for _ in range(rounds)]
        times = {subject: [turn[subject] for turn in turns] for subject in pipes}
        medians = {subject: statistics.median(times[subject]) for subject in pipes}
        cells = [f"{medians[s]:,.1f} ({min(t):,.0f} to {max(t):,.0f})" for s, t in times.items()]
        ratio = medians[subjects[0]] / min(medians[s] for s in peers or subjects[:1])
        print(f"| {size:,}", *cells, f"{ratio:.2f} |", sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("nccl", type=Path, metavar="LIBNCCL.so")
    parser.add_argument("subjects", nargs="+", metavar="SUBJECT")
    parser.add_argument("--rounds", type=int, default=5, help="interleaved, at each size")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for index in range(2):
            shutil.copy(arguments.nccl, Path(folder, f"nccl-{index}.so"))
        measure(arguments.subjects, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
