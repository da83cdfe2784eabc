# shellcheck shell=bash
# On a made-up host: namespaces give it its own interfaces, /sys and /dev/shm.
source scripts/hosts.sh
make_hosts 3
unset "${!NCCL_@}" "${!RAILYARD_@}" "${!FI_@}"
echo "user:x:0:0::$scratch:/bin/sh" >"$scratch/passwd" && mount --bind "$scratch/passwd" /etc/passwd
export HOME=$scratch NCCL_NET_PLUGIN=$BUILD/lib/libnccl-net-railyard.so
mount -t tmpfs -o size=2G none /dev/shm
mount -t tmpfs none /sys/class
mount -t tmpfs none /sys/bus/pci/devices

# finds STATUS TOPIC TEXT [FIX]: in the last JSON.
finds() {
    expect_json "$scratch/json" "any(.findings[]; .status == \"$1\" and .topic == \"$2\" and
        (.text | test(\"$3\")) and (.fix // \"\" | test(\"${4:-}\")))"
}
doctor() { railyard doctor --json "$scratch/json" "$@"; }

RAILYARD_RAILS=2 expect_status 0 doctor
finds ok ABI "^v[0-9]+ of the network 'Railyard'"
finds ok provider '^rdma transport on provider tcp, .* of 2 rails'
finds ok interfaces switch-admin
finds ok connections 'within this host'
finds ok /dev/shm '2 GiB'

# Every variable that the code reads is known.
mapfile -t variables < <(grep -rhoE '"RAILYARD_[A-Z_]+"' --include='*.[ch]' --exclude='*_test.c' \
    cli conformance core harness traces transports | tr -d '"' | sed 's/$/=/' | sort -u)
env "${variables[@]}" "$BUILD/bin/railyard" doctor >"$scratch/output" || true
expect_output '^ok +settings'
! grep 'is no setting' "$scratch/output" || fail "add these to doctor/settings.c"

# Many traps at once. NCCL reads its file into the environment, so a slip there counts too.
mount -o remount,size=64M /dev/shm
printf '# a=b\nNCCL_NET=Socket\nexport NCCL_DEBUG=WARN\nNCCL_ALGO=Ring\r\n' >"$HOME/.nccl.conf"
(
    ulimit -l 64 -n 512
    NCCL_NET_PLUGIN=ralyard NCCL_SOCKET_IFNAME=ens RAILYARD_RAIL=2 RAILYRAD_VERBOSE=1 \
        RAILYARD_LINGER_MS=soon expect_status 1 doctor
)
expect_output '^Not ready'
finds failure plugin 'would not find NCCL_NET_PLUGIN=ralyard' 'export NCCL_NET_PLUGIN=/'
finds failure NCCL_NET "asks for 'Socket'" Railyard
finds failure interfaces 'selects no interface' switch-admin
finds failure settings '^RAILYARD_RAIL is no setting' RAILYARD_RAILS
finds failure settings '^RAILYRAD_VERBOSE is no setting' RAILYARD_VERBOSE
finds failure settings soon
finds failure settings 'misreads line 3 .* the name'
finds failure settings 'misreads line 4 .* carriage return'
finds failure devices 'does not start'
finds failure 'open files' 512 'ulimit -n'
finds warning 'locked memory' '64 KiB' 'ulimit -l'
finds warning /dev/shm '64 MiB' shm-size

# Which file NCCL reads, and whether it takes Windows endings, depends on its release.
library() { cc -shared -fPIC -x c - -o "$scratch/$1" "${@:3}" <<<"$2"; }
library nccl-2.30 'int ncclGetVersion(int *code) { *code = 23007; return 0; }'
mkdir "$scratch/elsewhere"
printf 'NCCL_SOCKET_IFNAME==absent0\r\n' >"$scratch/.nccl.conf"
printf 'NCCL_SOCKET_IFNAME==lo\r\n' >"$scratch/elsewhere/.nccl.conf"
HOME=$scratch/elsewhere expect_status 1 doctor
finds failure interfaces absent0
finds warning settings 'elsewhere/.nccl.conf is not read'
HOME=$scratch/elsewhere expect_status 0 doctor --nccl "$scratch/nccl-2.30"
finds warning bootstrap 'on lo .* loopback'
rm "$HOME/.nccl.conf"

# Plugins that NCCL finds unasked, and cannot load.
library libnccl-net.so 'int absent_function(void); int start(void) { return absent_function(); }'
cp "$scratch/libnccl-net.so" "$scratch/libnccl-tuner.so"
expect_status 1 env -u NCCL_NET_PLUGIN LD_LIBRARY_PATH="$scratch" "$BUILD/bin/railyard" doctor --json "$scratch/json"
finds failure plugin '^libnccl-net.so does not load.*absent_function'
finds warning plugin '^libnccl-tuner.so does not load.*absent_function'

# InfiniBand that the plugin would leave idle.
mkdir -p /sys/class/infiniband/mlx5_0/ports/1
echo '4: ACTIVE' >/sys/class/infiniband/mlx5_0/ports/1/state
doctor --verbose >/dev/null 2>&1 || true
finds warning "plugin's log" 'active RDMA NIC, mlx5_0, but the job will run over tcp'
rm -r /sys/class/infiniband

# An EFA NIC that the plugin does not use.
nic=/sys/bus/pci/devices/0000:10:1b.0
mkdir $nic
echo 0x1d0f >$nic/vendor
echo 0xefa1 >$nic/device
expect_status 1 doctor --provider tcp
finds failure 'RDMA NICs' '1 of 1 EFA NICs have no driver' modprobe
finds failure devices 'silently fall back' 'unset RAILYARD_PROVIDER'
rm -r $nic

# Across hosts, the odd one is named.
# shellcheck disable=SC2016
sed -i '$i [ "$host" != host2 ] || export RAILYARD_RAILS=4' "$scratch/enter"
expect_status 1 on_hosts host1,host2,host3 doctor --json "$scratch/json"
expect_output '3 tasks compared'
finds failure settings '^host2 .task 1. has RAILYARD_RAILS=4, but 2 others have the defaults'
finds failure provider '^host2 .* 4 rails'
finds failure connections 'RAILYARD_RAILS alike'
sed -i '/RAILYARD_RAILS/d' "$scratch/enter"

# Between hosts, "Ready" is proved. NCCL meets on the first interface, whatever the plugin can do.
on_all_interfaces() { TMPDIR=$scratch "${mpirun[@]}" --host host1,host2 "$BUILD/bin/railyard" "$@"; }
expect_status 0 on_all_interfaces doctor --json "$scratch/json"
finds ok bootstrap 'on admin .* reached host2'
finds ok connections 'carried 1 MiB to host2'
for host in host1 host2; do
    ip link add name "$host-pods" up type veth peer name ibridge netns $host
    ip -n $host address add 10.88.0.1/16 dev ibridge; ip -n $host link set ibridge up
done
is_up() { [[ $(ip -n "$1" -brief link show ibridge) == *' UP '* ]]; }
eventually is_up host1 && eventually is_up host2
expect_status 1 on_all_interfaces doctor --json "$scratch/json"
finds failure bootstrap 'on its ibridge .* this host has that address too' NCCL_SOCKET_IFNAME
finds ok connections 'carried 1 MiB to host2'
