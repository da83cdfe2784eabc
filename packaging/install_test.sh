# shellcheck shell=bash
source scripts/testing.sh
[[ -z ${SANITIZED:-} ]] || skip "a sanitised tree is not for installing"
install() { env -u MAKEFLAGS make -s "$@" BUILD="$(realpath --relative-to . "$BUILD")"; }

# Staged in one place and used in another, so nothing may depend on where it was built or put.
expect_status 0 install install DESTDIR="$scratch/a stage" PREFIX=/opt/railyard
cp -a "$scratch/a stage/opt/railyard" "$scratch/moved"
root=$scratch/moved
expect_status 0 env -C / "$root/bin/railyard" check --rule CONN-3 --abi 11
expect_output "$root/lib/libnccl-net-railyard.so|passed"
[[ -s $root/share/man/man1/railyard.1 && -s $root/share/bash-completion/completions/railyard ]] ||
    fail "no manual page or completion"
expect_status 0 readelf -d "$root/bin/railyard"
! grep -E 'simgrid|fabric|pmix|cuda' "$scratch/output" || fail "the command needs too much to start"

export PKG_CONFIG_PATH=$root/lib/pkgconfig
[[ $(pkg-config --variable prefix railyard) == /opt/railyard ]] || fail "DESTDIR is in the prefix"
read -ra flags < <(pkg-config --define-prefix --cflags --libs railyard)
expect_status 0 cc "$root/share/doc/railyard/examples/halo.c" -o "$scratch/halo" "${flags[@]}" \
    -Wl,-rpath,"$root/lib"
expect_status 0 readelf -d "$scratch/halo"
expect_output 'NEEDED.*librailyard\.so\.0\]'
expect_status 0 "$root/bin/railyard" run --ranks 2 --on live -- "$scratch/halo"
[[ -z $(find "$root/lib/railyard" -name 'railyard-*' ! -executable) ]] || fail "a program cannot be run"

mkdir "$scratch/project"
cat >"$scratch/project/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(Railyard 0.1 REQUIRED)
add_executable(halo $root/share/doc/railyard/examples/halo.c)
target_link_libraries(halo Railyard::railyard)
add_library(plugin MODULE IMPORTED)
set_target_properties(plugin PROPERTIES IMPORTED_LOCATION \${Railyard_PLUGIN})
enable_testing()
railyard_add_check(conformance plugin --rule CONN-3 --abi 12)
END
expect_status 0 cmake -S "$scratch/project" -B "$scratch/project/build" -DCMAKE_PREFIX_PATH="$root"
expect_status 0 env -u MAKEFLAGS make -C "$scratch/project/build" all test
expect_output '0 tests failed out of 1'

expect_status 0 install uninstall DESTDIR="$scratch/a stage" PREFIX=/opt/railyard
[[ -z $(find "$scratch/a stage" ! -type d) ]] || fail "left: $(find "$scratch/a stage" ! -type d)"

expect_status 0 install install-plugin DESTDIR="$scratch/node" PREFIX=/usr
[[ $(find "$scratch/node" -type f -printf %P) == usr/lib/libnccl-net-railyard.so ]] ||
    fail "install-plugin installs more than the plugin"
expect_status 0 install --dry-run --always-make install-plugin
! grep -E ' (sim|cli|harness)/|simgrid|jansson' "$scratch/output" || fail "the plugin needs the tools"

command -v dpkg-shlibdeps >/dev/null || { echo "skip the Debian package: no dpkg-dev" && exit; }
expect_status 0 install deb
expect_status 0 dpkg-deb --field "$BUILD"/railyard_*.deb Depends
expect_output 'libfabric1.*libsimgrid'
expect_status 0 dpkg-deb --contents "$BUILD"/railyard_*.deb
expect_output 'root/root .* \./usr/lib/railyard/librailyard-sim\.so$'
