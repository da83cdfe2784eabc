# shellcheck shell=bash
# Large or damaged input is read in linear time, or refused quickly and by name.
source scripts/testing.sh
cd "$scratch"

dump_with_string() {
    printf '{"entries":[{"record_id":1,"x":"'
    head -c "$1" /dev/zero | tr '\0' a
    printf '"}],"version":"2.4"}'
}
# Scanning a string anew for each piece would pass this limit of CPU time many times over.
quickly() { (ulimit -t 5 && railyard "$@"); }
expect_status 2 quickly import - -o out < <(dump_with_string 1G)
expect_output 'one string takes more than 64 MiB'

echo '{"format":"railyard-trace","version":1,"ranks":2,}' >comma
expect_status 2 railyard replay comma
expect_output 'comma:1: the header.* is damaged: bad JSON'

railyard generate all_reduce --ranks 2 --bytes 8 -o trace
expect_status 0 railyard replay trace --json plain
{ printf '\xef\xbb\xbf' && sed 's/$/\r/' plain; } >marked
iconv -t UTF-16 plain >wide
gzip <plain >packed
for earlier in marked wide packed; do
    expect_status 0 railyard replay trace --against $earlier
    expect_output '^  all_reduce +8 .* 1\.00 '
done

truncate -s 100M large
jq '.version = 2' plain >newer
cat plain plain >twice
while read -r earlier cause; do
    expect_status 2 railyard replay trace --against "$earlier"
    expect_output "$earlier: $cause"
done <<'CAUSES'
large results of more than 64 MiB
trace this is a trace
newer results of version 2 are too new
twice something follows
CAUSES
