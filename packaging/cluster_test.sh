# shellcheck shell=bash
# The cluster report, and with it every command that runs under mpirun, across three hosts.
source scripts/hosts.sh
[[ -z ${SANITIZED:-} ]] || skip "the optimised run covers this script"
make_hosts 3
export PATH=$BUILD/bin:$PATH NCCL_SOCKET_IFNAME=admin TMPDIR=$scratch

report() { packaging/railyard-cluster-report --quick "$@" -- "${mpirun[@]}" --host host1,host2,host3; }

report "$scratch/report" || fail "$(cat "$scratch/report/report.md")"
[[ $(grep -c '| passed |' "$scratch/report/report.md") == 4 ]] || fail "$(cat "$scratch/report/report.md")"
expect_json "$scratch/report/doctor.json" '[.findings[].host] | unique == ["host1", "host2", "host3"]'
expect_json "$scratch/report/check.json" 'any(.results[]; .status == "pass")'
expect_json "$scratch/report/bench.json" '.results[0].median > 0'
expect_json "$scratch/report/replay.json" '.ranks == 3'
sent=$(ip -n host1 -json -stats link show admin | jq '.[0].stats64.tx.bytes')
((sent > 16 << 20)) || fail "only $sent bytes left the first host"

expect_status 2 report "$scratch/report"
expect_output 'holds a report already'
