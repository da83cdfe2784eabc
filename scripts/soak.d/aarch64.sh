# shellcheck shell=bash
# Everything but the simulator builds and installs for aarch64, and its unit tests pass under
# qemu-user. AARCH64_ROOT is a folder into which Debian's arm64 packages of scripts/packages.txt's
# libraries have been unpacked.
source scripts/testing.sh
[[ -d ${AARCH64_ROOT:-} ]] || skip "AARCH64_ROOT names no folder of arm64 libraries"
command -v aarch64-linux-gnu-gcc qemu-aarch64 >/dev/null || skip "this needs gcc-aarch64-linux-gnu and qemu-user"

tree=$BUILD/aarch64
libraries=$AARCH64_ROOT/usr/lib/aarch64-linux-gnu:$AARCH64_ROOT/lib/aarch64-linux-gnu
emulator=(qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib:$libraries")
includes=("$AARCH64_ROOT"/usr/{include,include/aarch64-linux-gnu,lib/aarch64-linux-gnu/pmix2/include})
expect_status 0 make -s -j"$(nproc)" tests install BUILD="$tree" PREFIX="$scratch/installed" \
    CC=aarch64-linux-gnu-gcc CFLAGS=-O1 WERROR=-Werror EMULATOR="${emulator[*]}" \
    CPPFLAGS="$(printf -- '-idirafter %s ' "${includes[@]}")" \
    LDFLAGS="-L${libraries%:*} -Wl,-rpath-link,/usr/aarch64-linux-gnu/lib:$libraries"

expect_status 2 "${emulator[@]}" "$scratch/installed/bin/railyard" check --on sim
expect_output 'x86-64 only'
expect_status 0 "${emulator[@]}" "$scratch/installed/bin/railyard" check --on live --rule CONN-3 --abi 12

ran=0 failed=()
while read -r test; do
    ran=$((ran + 1))
    "${emulator[@]}" "$test" </dev/null >"$scratch/log" 2>&1 && continue
    failed+=("${test#"$tree"/test/}")
    tail -n 30 "$scratch/log"
done < <(find "$tree/test" -type f -name '*_test' | sort)
((ran > 0 && ${#failed[@]} == 0)) || fail "of $ran programs, these failed: ${failed[*]}"
echo "$ran unit test programs passed"
