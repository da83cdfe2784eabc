#!/usr/bin/env bash
# Runs the manual's commands, in each page's order, and follows its links.
source scripts/testing.sh
[[ -z ${SANITIZED:-} ]] || skip "the optimised build runs the manual"
root=$PWD

for page in README.md docs/*.md; do
    while IFS='#' read -r file anchor; do
        target=$page
        [[ -z $file ]] || target=$(dirname "$page")/$file
        [[ -e $target ]] || fail "$page links to $file, which does not exist"
        [[ -z $anchor ]] || grep '^#' "$target" | tr -d '`,:' | tr 'A-Z ' 'a-z-' | grep -E -- "^#+-$anchor$" >/dev/null ||
            fail "$page links to $file#$anchor, which is no heading"
    done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
done

# Each command runs as written, but briefly: the full runs are other tests' work.
railyard() {
    local words=("$@")
    case $1 in
    check)
        [[ $* == *--rule* || $* == *--case* ]] || words+=(--rule CONN-3)
        [[ $* != *"$plugin"* || $* == *--abi* ]] || words+=(--abi 12)
        words+=(--brief)
        ;;
    abi) words=("${words[@]/"$plugin"/$BUILD/test/libnccl-net-mutant.so}") ;; # it has three versions
    bench) words+=(--rounds 1 --time 2ms --connections 20 --large 64K) ;;
    esac
    "$BUILD/bin/railyard" "${words[@]}"
}

# The reader's own files.
cd "$scratch"
ln -s "$root/examples" "$root/traces" .
ln -s "$BUILD" build
ln -s "$(pkg-config --variable=libdir libfabric)/libfabric.so.1" .
plugin=$BUILD/lib/libnccl-net-railyard.so
railyard generate all_reduce --ranks 4 --bytes 1M -o ring.jsonl >/dev/null
cp ring.jsonl job.trace
export PATH=$BUILD/bin:$PATH LD_LIBRARY_PATH=$BUILD/lib NCCL_NET_PLUGIN=$plugin NCCL_SOCKET_IFNAME=lo

declare -A needs=(
    ['torchrun|--nccl |bench --net |--memory gpu.*live|live.*--memory gpu']='a GPU or NCCL'
    ['slurm-|dumps/|\.lttng|nccl-tests.*\.(log|txt)']="the reader's own logs"
    ['=NAME |--abi 13']='code that the page has the reader write'
    ['=PROTOCOL | CASE ']="a build of another plugin"
    ['good\.json']="a history to bisect"
    ['/usr/local/']='an installation, which packaging/install_test.sh makes'
)

ran=0
while IFS=: read -r page line; do
    for pattern in "${!needs[@]}"; do
        [[ $line =~ $pattern ]] || continue
        echo "skip  $page: '${line:0:60}' needs ${needs[$pattern]}"
        continue 2
    done
    line=$(sed -E "s|[^ ]*(libnccl-net[^ ]*\|PLUGIN)\.so|$plugin|g; s|--libfabric /[^ ]*|--libfabric libfabric.so.1|; s|libnccl\.so\.2|$BUILD/test/libnccl.so.2|; s|--seeds [0-9]+|--seeds 2|; s|--explore [0-9a-z]+|--explore 1ms|" <<<"$line")
    (eval "$line") </dev/null >"$scratch/output" 2>&1 ||
        fail "$page: '$line' failed: $(tail -n 20 "$scratch/output")"
    ran=$((ran + 1))
done < <(cd "$root" && awk '/^ *```/ { inside = !inside; next }
    inside && /^ *([A-Z_]+=[^ ]* +)*(railyard|cc) / { sub(/^ */, ""); print FILENAME ":" $0 }' README.md docs/*.md)
((ran >= 20)) || fail "only $ran commands were found"
