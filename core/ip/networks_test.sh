# shellcheck shell=bash
# The plugin and the native API between two hosts, on networks as people have them.
source scripts/hosts.sh
unset "${!NCCL_@}" "${!RAILYARD_@}" "${!FI_@}"
export LD_LIBRARY_PATH=$BUILD/lib

# Each case has hosts of its own, $a and $b, in the folder $here.
a() { ip -n "$a" "$@"; }
b() { ip -n "$b" "$@"; }
both() { a "$@" && b "$@"; }
new_host() { ip netns add "$1" && ip -n "$1" link set lo up; }
set_sysctl() { ip netns exec "$1" sh -c "echo $3 >/proc/sys/net/$2"; }

# cable NAME [ADDRESS_OF_A ADDRESS_OF_B]
cable() {
    a link add "$1" type veth peer name "$1" netns "$b"
    both link set "$1" up
    (($# == 1)) || { a address add "$2" dev "$1" && b address add "$3" dev "$1"; }
}

# dead_end HOST NAME ADDRESS: looks like any other interface, and leads nowhere.
dead_end() {
    [[ -e /run/netns/$1-void ]] || new_host "$1-void"
    ip -n "$1" link add "$2" type veth peer name "$2" netns "$1-void"
    ip -n "$1-void" link set "$2" up
    ip -n "$1" link set "$2" up
    ip -n "$1" address add "$3" dev "$2"
}

# container_bridge HOST NAME ADDRESS
container_bridge() {
    ip -n "$1" link add "$2" up type bridge
    dead_end "$1" "$2-port" 169.254.9.9/32
    ip -n "$1" address flush dev "$2-port"
    ip -n "$1" link set "$2-port" master "$2"
    ip -n "$1" address add "$3" dev "$2"
}

is_settled() { ! ip -n "$1" -oneline link show up | grep -E 'state (DOWN|LOWERLAYERDOWN)|veth.*UNKNOWN' >/dev/null; }
has_no_tentative_address() { [[ -z $(ip -n "$1" -6 -oneline address show tentative) ]]; }

# job STATUS: runs a rank on each host, through the command in $enter if there is one.
job() {
    local host rank=0 ranks=() statuses=()
    for host in "$a" "$b"; do
        eventually is_settled "$host"
        eventually has_no_tentative_address "$host"
    done
    rm -rf "$here/meet"; mkdir "$here/meet"
    for host in "$a" "$b"; do
        ip netns exec "$host" timeout 120 ${enter:+"$enter"} "$BUILD/test/core/ip/two-hosts" "$rank" \
            "$here/meet" >"$here/$rank.log" 2>&1 &
        ranks+=($!) rank=1
    done
    for rank in 0 1; do
        statuses[rank]=0
        wait "${ranks[rank]}" || statuses[rank]=$?
    done
    [[ ${statuses[*]} == "$1 $1" ]] || fail "statuses ${statuses[*]}: $(cat "$here"/?.log)"
}
says() { grep -qE -- "$1" "$here/0.log" || fail "no '$1' in: $(cat "$here/0.log")"; }
is_quiet() { ! grep -E '^WARN|^railyard:' "$here"/?.log || fail "it warned"; }
sent_by() { a -json -stats link show "$1" | jq '.[0].stats64.tx.bytes'; }

case_dead_ends_with_one_address_on_both_hosts() {
    cable eth0 192.0.2.1/24 192.0.2.2/24
    for host in "$a" "$b"; do
        dead_end "$host" podman0 10.88.0.1/16
        dead_end "$host" cni0 10.42.0.1/24
        dead_end "$host" agent0 169.254.77.1/32
    done
    job 0
    says '^devices: cni0 podman0 eth0$'
    says '^WARN.* device cni0 is closed.* from eth0 .*this host has that address too'
}

case_bridges_are_known_by_kind_and_not_by_name() {
    cable eth0 192.0.2.1/24 192.0.2.2/24
    container_bridge "$a" pods 10.42.0.1/24
    container_bridge "$b" pods 10.42.1.1/24
    job 0
    says '^devices: eth0$'
    is_quiet
}

case_a_bridge_is_the_only_way() {
    cable port
    both link add lan up type bridge
    both link set port master lan
    a address add 192.0.2.1/24 dev lan; b address add 192.0.2.2/24 dev lan
    dead_end "$a" vpn 10.8.0.1/32
    job 0
    says '^devices: vpn$'
}

case_one_of_two_networks_is_cut() {
    cable eth1 192.0.2.1/24 192.0.2.2/24
    dead_end "$a" eth0 10.9.0.1/24; dead_end "$b" eth0 10.9.0.2/24
    RAILYARD_CONNECT_TIMEOUT_MS=2000 job 0
    says '^WARN.*from eth0 \(10.9.0.1\) to 10.9.0.2 port [0-9]+: no answer'
    says '^railyard: rank 0: eth0 does not reach rank 1 .* uses eth1'
}

case_devices_cross_under_a_strict_reverse_path_filter() {
    cable eth0 192.0.2.1/24 192.0.2.2/24
    cable eth1 198.51.100.1/24 198.51.100.2/24
    for host in "$a" "$b"; do set_sysctl "$host" ipv4/conf/all/rp_filter 1; done
    RAILYARD_CONNECT_TIMEOUT_MS=2000 job 0
    ! grep '^WARN' "$here"/?.log || fail "the plugin warned"
    (($(sent_by eth0) > 2 << 20 && $(sent_by eth1) > 2 << 20)) || fail "an interface was not used"
}

case_ipv6_beside_a_dead_end_with_ipv4() {
    cable eth0 2001:db8::1/64 2001:db8::2/64
    dead_end "$a" podman0 10.88.0.1/16; dead_end "$b" podman0 10.88.0.1/16
    job 0
}

case_ipv6_link_local_only() {
    b link add renumbers type bridge
    cable eth0
    job 0
    says '^devices: eth0$'
    is_quiet
}

case_addresses_on_loopback_over_unnumbered_links() {
    cable eth0 fe80::1/64 fe80::2/64
    a address add 10.0.0.1/32 dev lo; b address add 10.0.0.2/32 dev lo
    a route add 10.0.0.2 via inet6 fe80::2 dev eth0; b route add 10.0.0.1 via inet6 fe80::1 dev eth0
    job 0
    says '^devices: lo$'
    is_quiet
}

case_one_address_on_two_unnumbered_links() {
    cable eth0 10.0.0.1/32 10.0.0.2/32
    cable eth1 10.0.0.1/32 10.0.0.2/32
    a route add 10.0.0.2 dev eth1; b route add 10.0.0.1 dev eth1
    job 0
    is_quiet
}

case_a_router_knows_only_the_addresses_on_loopback() {
    local router=$a-router n=0 host
    new_host "$router"; set_sysctl "$router" ipv4/ip_forward 1
    for host in "$a" "$b"; do
        n=$((n + 1))
        ip -n "$host" link add eth0 up type veth peer name "port$n" netns "$router"
        ip -n "$router" link set "port$n" up
        ip -n "$router" address add "10.1.$n.0/31" dev "port$n"
        ip -n "$router" route add "10.2.0.$n" via "10.1.$n.1"
        ip -n "$host" address add "10.1.$n.1/31" dev eth0
        ip -n "$host" address add "10.2.0.$n/32" dev lo
        ip -n "$host" route add 10.2.0.0/24 via "10.1.$n.0"
    done
    RAILYARD_CONNECT_TIMEOUT_MS=2000 job 0
}

case_two_nics_on_one_subnet() {
    cable slow0 192.0.2.1/24 192.0.2.2/24
    cable fast0 192.0.2.11/24 192.0.2.12/24
    export NCCL_SOCKET_IFNAME='=fast0'
    job 0
    says '^WARN.*fast0 shares its subnet with slow0'

    # What docs/networks.md advises.
    both route add 192.0.2.0/24 dev fast0 table 100
    a rule add from 192.0.2.11 table 100; b rule add from 192.0.2.12 table 100
    job 0
    is_quiet
    (($(sent_by fast0) > 1 << 20)) || fail "the payload did not leave by fast0"
}

case_the_settings_of_nccl_and_libfabric() {
    cable eth0 192.0.2.1/24 192.0.2.2/24
    cable eth1 198.51.100.1/24 198.51.100.2/24
    a address add 2001:db8::1/64 dev eth1; b address add 2001:db8::2/64 dev eth1
    export BEFORE_CLOSING='ss --listening --tcp --numeric --no-header'
    NCCL_SOCKET_FAMILY=AF_INET6 job 0
    says '^devices: eth1$'
    ! grep -E '^LISTEN.* [0-9.]+:[0-9]' "$here/0.log" || fail "it listens on IPv4"

    FI_TCP_IFACE=eth0 FI_TCP_PORT_LOW_RANGE=21000 FI_TCP_PORT_HIGH_RANGE=21009 job 0
    says '^devices: eth0$'
    says '^LISTEN'
    ! grep '^LISTEN' "$here"/?.log | grep -v ' 192.0.2.[12]:2100[0-9] ' || fail "it listens elsewhere"

    NCCL_COMM_ID=198.51.100.2:29500 job 0
    says '^devices: eth1$'
    FI_TCP_PORT_LOW_RANGE=21100 FI_TCP_PORT_HIGH_RANGE=21100 NATIVE_ONLY=1 job 1
    says 'is FI_TCP_PORT_HIGH_RANGE too low'
    FI_TCP_PORT_LOW_RANGE=21000 job 1
    says 'FI_TCP_PORT_HIGH_RANGE=.. are no range'
}

case_nothing_reaches_the_peer() {
    dead_end "$a" eth0 192.0.2.1/24; dead_end "$b" eth0 192.0.2.2/24
    dead_end "$a" eth1 10.88.0.1/16; dead_end "$b" eth1 10.88.0.1/16
    export RAILYARD_CONNECT_TIMEOUT_MS=500
    job 1
    says '^WARN.*NCCL_SOCKET_IFNAME.*from eth1 .*that address too; from eth0 .*no answer'
    NATIVE_ONLY=1 job 1
    says '^native: .*NCCL_SOCKET_IFNAME.*from eth0'
}

case_two_machines_share_a_name() {
    cable eth0 192.0.2.1/24 192.0.2.2/24
    enter=$here/boot
    cat >"$enter" <<'END'
#!/bin/sh
cat /proc/sys/kernel/random/uuid >"$0-$2"
mount --bind "$0-$2" /proc/sys/kernel/random/boot_id && exec "$@"
END
    chmod +x "$enter"
    NATIVE_ONLY=1 job 0
    says '^the peer is remote'
    enter='' NATIVE_ONLY=1 job 0
    says '^the peer is local'
}

# Most of a case's time is the kernel's, bringing links up, so all run at once.
declare -A pids=()
for name in $(compgen -A function "case_${ONLY:-}"); do
    number=${#pids[@]}
    (
        a=a$number b=b$number here=$scratch/$name
        mkdir "$here"; new_host "$a"; new_host "$b"
        for host in "$a" "$b"; do set_sysctl "$host" ipv6/conf/default/accept_dad 0; done
        "$name"
    ) >"$scratch/$name.log" 2>&1 &
    pids[$name]=$!
done
failed=0
for name in "${!pids[@]}"; do
    wait "${pids[$name]}" && continue
    failed=$((failed + 1))
    echo "${name#case_}:" && cat "$scratch/$name.log"
done
((failed == 0 && ${#pids[@]} > 0))
