#!/usr/bin/env bash
# `show` names the slow rank or rail of 200 simulated jobs, and no innocent one.
source scripts/testing.sh

command -v python3 >/dev/null || skip "python3 is not installed"
BUILD=$BUILD traces/measure/slow_jobs.py "$scratch/jobs"
