# shellcheck shell=bash
# Running test programs that print TAP, and counting their results. Sourced from the project's root.

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export ROOT=$PWD CKPTFS_HISTORY=$logs/history BATS_TEST_TIMEOUT=120

# A program that fails without saying where counts as one more failure.
# run NAME COMMAND...
run() {
    local log=$logs/$1.tap start=$SECONDS
    shift
    "$@" >"$log" 2>&1 </dev/null || grep -q '^not ok' "$log" || echo "not ok - $*" >>"$log"
    if grep -q '^not ok' "$log"; then grep -v '^ok' "$log"; else grep '^# [0-9]' "$log" || true; fi
    echo "$(basename "$log" .tap): $(grep -c '^ok' "$log") ok, in $((SECONDS - start)) s"
}

# Starts a program in the background, once few enough are running. The programs spend part of their
# time waiting, so one more runs than there are processors.
# queue NAME COMMAND...
queue() {
    while (($(jobs -rp | wc -l) > $(nproc))); do wait -n || true; done
    run "$@" &
}

# with_build BUILD COMMAND...
with_build() {
    local build
    build=$(realpath "$1")
    BUILD=$build PATH=$build:$PATH "${@:2}"
}

# Waits for all that was started, prints the totals, and fails if any test did.
conclude() {
    local skipped passed failed
    wait
    skipped=$(cat "$logs"/*.tap | grep -ci '^ok.*# skip' || true)
    passed=$(($(cat "$logs"/*.tap | grep -c '^ok' || true) - skipped))
    failed=$(cat "$logs"/*.tap | grep -c '^not ok' || true)
    echo "skipped $skipped that do not apply"
    echo "$passed passed, $failed failed"
    ((failed == 0))
}
