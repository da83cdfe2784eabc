# shellcheck shell=bash
# A program that links HIP runs without it, and gets the numbers of the release that it linked.
source scripts/testing.sh

cat >"$scratch/program.c" <<'END'
#include <stddef.h>
struct attributes { int type, gpu; void *device, *host; int managed; unsigned flags; };
int hipMalloc(void *, size_t), hipHostMalloc(void *, size_t, unsigned), hipGraphLaunch(void *, void *);
int hipMemcpy(void *, const void *, size_t, int), hipPointerGetAttributes(struct attributes *, void *);
int main(int count, char **words)
{
    struct attributes about;
    int *device, *host, seven = 7;
    if (count > 1)
        return hipGraphLaunch(words, words);
    return hipMalloc(&device, 4) || hipHostMalloc(&host, 4, 0) || hipMemcpy(device, &seven, 4, 4) ||
           hipMemcpy(host, device, 4, 4) || *host != 7 || hipPointerGetAttributes(&about, device) ||
           about.type != DEVICE || about.device != device;
}
END
# run RELEASE DEVICE_TYPE [ARGUMENT]
run() {
    cc -shared -x c /dev/null -Wl,-soname,"libamdhip64.so.$1" -o "$scratch/stub"
    cc -shared -fPIC -DDEVICE="$2" "$scratch/program.c" -Wl,--no-as-needed "$scratch/stub" -o "$scratch/program.so"
    railyard run --ranks 1 --on sim -- "$scratch/program.so" "${@:3}"
}
expect_status 0 run 5 1
expect_status 0 run 6 2
expect_status 1 run 6 1
run 6 2 graph >"$scratch/output" 2>&1 || true
expect_output 'hipGraphLaunch: the fake GPU lacks it'
