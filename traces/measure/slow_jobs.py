#!/usr/bin/env python3
"""Holds `railyard show` to seeded simulated jobs that have a slow rank, a slow rail or neither.

A culprit's cost is the share of the job's time that goes when the same seed runs without it.
The status is 1 if an innocent rank is named, or under 95% of the culprits that cost a tenth.
"""
import argparse
import collections
import dataclasses
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
RAILYARD = str(BUILD / "bin/railyard")
SHAPES = {  # ranks, and the width of a tensor-parallel group or a stage
    "ddp": [(4, 1), (6, 1), (8, 1)],
    "fsdp": [(4, 1), (6, 1), (8, 1)],
    "tensor": [(4, 2), (8, 2), (8, 4)],
    "pipeline": [(4, 1), (6, 1), (8, 2), (6, 2)],
}
LEAST_COST, NOTABLE_COST, MOST_COST = 0.03, 0.10, 0.50


@dataclasses.dataclass
class Job:
    seed: int
    kind: str
    ranks: int
    width: int
    fault: str
    culprit: int
    cost: float = 0


def declarations(job: Job) -> str:
    ranks = list(range(job.ranks))
    rows = [ranks[first : first + job.width] for first in range(0, job.ranks, job.width)]
    comms = [ranks, *rows, *(ranks[first :: job.width] for first in range(job.width))]
    lines: list[dict[str, object]] = [{"format": "railyard-trace", "version": 1, "ranks": job.ranks}]
    lines += [{"type": "rank", "rank": rank, "host": f"host{rank}"} for rank in ranks]
    lines += [{"type": "comm", "comm": i, "size": len(c), "members": c} for i, c in enumerate(comms)]
    return "".join(json.dumps(line) + "\n" for line in lines)


def simulate(job: Job, factor: float, trace: Path) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "platform").write_text("version = 2\nbase = p4d\nnic_gbps = 5\n")
        command = [RAILYARD, "run", "--on", "sim", "--platform", str(folder / "platform")]
        command += ["--ranks", str(job.ranks), "--seed", str(job.seed)]
        if job.fault == "rail" and factor > 1:
            command += ["--fault", f"slow-rail:rank={job.culprit}:rail=0:factor={math.ceil(factor)}"]
        command += ["--", str(BUILD / "test/traces/measure/slow_job.so"), name, job.kind]
        command += map(str, [job.width, job.seed, job.culprit, factor if job.fault == "rank" else 1])
        environment = {**os.environ, "LD_LIBRARY_PATH": str(BUILD / "lib")}
        subprocess.run(command, check=True, capture_output=True, env=environment)
        parts = [(folder / f"rank{rank}").read_text() for rank in range(job.ranks)]
        trace.write_text(declarations(job) + "".join(parts))
        return float((folder / "time").read_text())


def make_job(seed: int, trace: Path) -> Job:
    choice = random.Random(seed)
    kind = choice.choice(list(SHAPES))
    ranks, width = choice.choice(SHAPES[kind])
    fault = choice.choice(["rank", "rank", "rail", "none"])
    job = Job(seed, kind, ranks, width, fault, choice.randrange(ranks))
    healthy = simulate(job, 1, trace)
    wanted = LEAST_COST * (MOST_COST / LEAST_COST) ** choice.random()
    factor = 1 + wanted * (2.5 if fault == "rank" else 8)
    while fault != "none" and not LEAST_COST <= job.cost <= MOST_COST:
        job.cost = 1 - healthy / simulate(job, factor, trace)
        factor = 1 + (factor - 1) * (1.6 if job.cost < LEAST_COST else 0.7)
    return job


def judge(job: Job, trace: Path) -> str:
    shown = subprocess.run([RAILYARD, "show", trace, "--json", "-"], check=True, capture_output=True)
    findings = json.loads(shown.stdout)["findings"]
    named = {rank for finding in findings for rank in finding["ranks"]}
    if job.fault == "none":
        return "false finding" if findings else "no finding"
    if named - {job.culprit}:
        return "innocent named"
    kind = "straggler" if job.fault == "rank" else "slow-host"
    return "named" if any(f["kind"] == kind and f["ranks"] for f in findings) else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the traces; those it has are not run again")
    parser.add_argument("--first", type=int, default=1001, help="seed")
    parser.add_argument("--jobs", type=int, default=200)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for seed in range(options.first, options.first + options.jobs):
        trace, truth = (options.folder / f"{seed}.{suffix}" for suffix in ("trace", "json"))
        if not truth.exists():
            truth.write_text(json.dumps(dataclasses.asdict(make_job(seed, trace))))
        job = Job(**json.loads(truth.read_text()))
        verdict = judge(job, trace)
        size = "10% to 50%" if job.cost >= NOTABLE_COST else "3% to 10%"
        counts["healthy" if job.fault == "none" else f"slow {job.fault}, {size}", verdict] += 1
        if "named" != verdict != "no finding" and (verdict != "missed" or job.cost >= NOTABLE_COST):
            print(f"{verdict}: {job}", flush=True)
    for (case, verdict), count in sorted(counts.items()):
        print(f"{case:24} {verdict:16} {count:4}")
    notable = {key: count for key, count in counts.items() if key[0].endswith("50%")}
    named = sum(count for (_, verdict), count in notable.items() if verdict == "named")
    wrong = any(verdict in ("false finding", "innocent named") for _, verdict in counts)
    sys.exit(wrong or named < 0.95 * sum(notable.values()))


if __name__ == "__main__":
    main()
