# shellcheck shell=bash
# The archive of `make dist` works wherever it is unpacked, and leaves libfabric to the host.
# BARE_ROOTS may list, parted by spaces, fresh roots from debootstrap to try it in; that needs root.
source scripts/testing.sh
command -v patchelf >/dev/null || skip "make dist needs patchelf"

expect_status 0 make -s dist BUILD="$(realpath --relative-to . "$BUILD")"
expect_output '^This archive needs glibc 2\.[0-9]+ or newer'
archive=$(tail -n 1 "$scratch/output")
tree="$scratch/a folder"
mkdir "$tree" && tar -xf "$archive" -C "$tree" --strip-components 1

[[ -z $(find "$tree" -name 'libfabric*' -o -name 'libstdc++*' -o -name 'libc.so*') ]] ||
    fail "it brings a library that must be the host's"
while read -r file; do
    path=$(patchelf --print-rpath "$file")
    [[ -z $path || $path == \$ORIGIN/* && $path != *:* ]] || fail "$file searches $path"
done < <(find "$tree/bin/railyard" "$tree/lib" -type f ! -name '*.pc' ! -name '*.cmake')
expect_status 0 ldd "$tree/lib/railyard/librailyard-flows.so"
expect_output 'libsimgrid.* => .*/a folder/'
expect_status 0 "$tree/bin/railyard" check --on live --rule CONN-3 --abi 12

INPUT_ARCHIVE=$archive INPUT_PLUGIN=$BUILD/lib/libnccl-net-railyard.so INPUT_JUNIT=$scratch/junit.xml \
    INPUT_ARGUMENTS=$'--rule CONN-3\n--abi 12' RUNNER_TEMP=$scratch expect_status 0 packaging/run-action
grep -q '<testcase' "$scratch/junit.xml" || fail "the action wrote no JUnit file"

for root in ${BARE_ROOTS:-}; do
    started=$SECONDS
    # shellcheck disable=SC2016
    expect_status 0 unshare --mount --net sh -ec '
        mount -t proc none "$1/proc" && mount --rbind /dev "$1/dev" && mount -t tmpfs none "$1/tmp"
        tar -xf "$2" -C "$1/tmp" --strip-components 1
        exec chroot "$1" /tmp/bin/railyard check --brief' - "$root" "$archive"
    echo "$root: $(tail -n 1 "$scratch/output"), in $((SECONDS - started)) s"
done
