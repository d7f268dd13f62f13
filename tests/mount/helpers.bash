# shellcheck shell=bash
# Each test runs in a folder of its own, and whatever it mounts there is unmounted afterwards.
bats_require_minimum_version 1.5.0

setup() {
    PATH=$PATH:$BUILD/tests/c
    export CKPTFS_HISTORY=$BATS_TEST_TMPDIR.history
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    cd / || return
    local mount
    while read -r mount; do
        ckptfs umount --discard "$mount" 2>/dev/null || umount -l "$mount" 2>/dev/null || true
    done < <(awk -v top="$BATS_TEST_TMPDIR/" 'index($2, top) == 1 { print $2 }' /proc/mounts | tac)
}

# copy FIXTURE [NAME]: makes a writable copy, by default named ckpt
copy() {
    cp -r "$FIXTURES/$1" "${2:-ckpt}"
}

# mount_on DIR CKPT [OPTIONS]
mount_on() {
    mkdir -p "$1"
    ckptfs -o "${3:-}" "$2" "$1"
}

# mount_net [OPTIONS]: copies the small Paddle model to ckpt, and mounts it on m. $W is then a tensor
# of 48 bytes, and the file new has 48 random bytes.
mount_net() {
    copy paddle2/net
    cp ckpt/model.pdiparams before
    head -c 48 /dev/urandom >new
    # shellcheck disable=SC2034
    W=m/params/linear_0.w_0
    mount_on m ckpt "${1:-}"
}

# The parameter file is still as mount_net copied it.
unchanged() {
    cmp ckpt/model.pdiparams before
}

# holds CKPT NAME FILE: the checkpoint on disk has these bytes for the tensor
holds() {
    ckptfs cat "$1" "params/$2" | cmp - "$3"
}

# daemon_of DIR: the process id of this test's daemon on that folder
daemon_of() {
    pgrep -f "^ckptfs .* $1\$" | while read -r pid; do
        if grep -qzF "BATS_TEST_TMPDIR=$BATS_TEST_TMPDIR" "/proc/$pid/environ"; then echo "$pid"; fi
    done
}

# eventually COMMAND...: waits up to ten seconds for it to succeed
eventually() {
    for _ in {1..200}; do
        if "$@"; then return; fi
        sleep 0.05
    done
    return 1
}

# refuses CODE TEXT COMMAND...: it exits with CODE, and says one line, which has TEXT in it
refuses() {
    local code=$1 text=$2 said found=0
    shift 2
    said=$("$@" 2>&1 >/dev/null) || found=$?
    echo "exit $found: $said"
    [[ $found == "$code" && $said == *"$text"* && $said != *$'\n'* ]]
}

# safetensors_file NAME HEADER BYTES
safetensors_file() {
    perl -e 'print pack("Q<", length $ARGV[0]), $ARGV[0], "\0" x $ARGV[1]' "$2" "$3" >"$1"
}

# tensors_file NAME COUNT BYTES: a safetensors file of zeros, with the uint8 tensors t0, t1...
tensors_file() {
    # shellcheck disable=SC2016
    perl -e '($n, $size) = @ARGV; $h = "{" . join(",", map { sprintf
        q("t%d":{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}), $_, $size, $_ * $size, ($_ + 1) * $size } 0 .. $n - 1) . "}";
        print pack("Q<", length $h), $h' "$2" "$3" >"$1"
    truncate -s "+$(($2 * $3))" "$1"
}

# figure PID FILE KEY: a number from /proc
figure() {
    awk -v key="$3:" '$1 == key { print $2 }' "/proc/$1/$2"
}

# tamper DIR CALL HOW: attaches strace to the daemon, in the background, to inject HOW into each such
# system call. The calls are logged to the file trace.
tamper() {
    rm -f trace
    strace -f -e "trace=$2" -e "inject=$2:$3" -p "$(daemon_of "$1")" 2>trace 3>&- &
    eventually grep -qs attached trace
}

# sums CKPT: the SHA-256, name and mode of each of its files
sums() {
    find "$1" -type f -exec sha256sum {} + -printf '%p %m\n' | sort
}

# steps CKPT: how many steps can be undone
steps() {
    ckptfs history "$1" | wc -l
}

# scramble FILE: gives a tensor random bytes
scramble() {
    head -c "$(stat -c %s "$1")" /dev/urandom >"$BATS_TEST_TMPDIR/random"
    cp "$BATS_TEST_TMPDIR/random" "$1"
}
