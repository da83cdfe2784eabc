# shellcheck shell=bash
# Sourced by tests that need several hosts: network namespaces that vanish with the test.
# The test starts again inside namespaces of its own, so it needs no root and touches no real link.
if [[ -z ${INSIDE_HOSTS:-} ]]; then
    isolate=(unshare --map-root-user --net --mount --uts)
    if ! command -v mpirun ip >/dev/null || ! "${isolate[@]}" ip link add name probe type veth 2>/dev/null; then
        echo "this needs mpirun, ip, and leave to make network namespaces"
        exit 77
    fi
    INSIDE_HOSTS=1 exec "${isolate[@]}" bash "$0"
fi
source scripts/testing.sh

mount -t tmpfs none /run
hostname launcher
ip link set lo up

# join HOST INTERFACE ADDRESS: plugs the host into the switch of that interface's name.
join() {
    [[ -e /run/netns/$1 ]] || { ip netns add "$1" && ip -n "$1" link set lo up; }
    ip link show "switch-$2" >/dev/null 2>&1 || ip link add name "switch-$2" up type bridge
    ip link add name "$1-$2" master "switch-$2" up type veth peer name "$2" netns "$1"
    ip -n "$1" address add "$3/24" dev "$2"
    ip -n "$1" link set dev "$2" up
}

# make_hosts COUNT: host1, host2, ..., each with the interfaces admin, rail0 and rail1.
make_hosts() {
    for ((n = 1; n <= $1; n++)); do
        join "host$n" admin "10.77.0.$n"
        join "host$n" rail0 "10.77.1.$n"
        join "host$n" rail1 "10.77.2.$n"
        echo "10.77.0.$n host$n"
    done >"$scratch/hosts"
    ip address add 10.77.0.254/24 dev switch-admin
    printf '127.0.0.1 localhost\n10.77.0.254 launcher\n' >>"$scratch/hosts"
    mount --bind "$scratch/hosts" /etc/hosts
    cat >"$scratch/enter" <<'SCRIPT'
#!/bin/sh
host=$1
shift
exec nsenter --net="/run/netns/$host" unshare --uts sh -c "hostname $host; $*"
SCRIPT
    chmod +x "$scratch/enter"
}

mpirun=(timeout 120 mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$scratch/enter"
    --mca odls_base_sigkill_timeout 0
    --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc --mca oob_tcp_if_include 10.77.0.0/24)

# on_hosts HOSTS ARGUMENTS...: runs railyard under mpirun, on hosts given as host1:2,host2:2.
on_hosts() {
    TMPDIR=$scratch NCCL_SOCKET_IFNAME=admin "${mpirun[@]}" --host "$1" "$BUILD/bin/railyard" "${@:2}"
}
