#!/usr/bin/env bats
# Reads and writes under load. $CROWD_SECONDS and $COMMITS make two of the tests longer.
load helpers

@test "eight readers and four writers see no wrong byte, and the file has what they left" {
    tensors_file a.safetensors 12 262144
    ckptfs convert a.safetensors ckpt.pt
    mount_on m ckpt.pt
    echo "# $("$BUILD/tests/c/crowd" m/params "${CROWD_SECONDS:-3}" || echo failed)" | tee said >&3
    grep -qE '^# [1-9][0-9]* reads, [0-9]+ edits, [1-9][0-9]* renames$' said
    cp -r m/params seen
    ckptfs umount m
    ckptfs check ckpt.pt
    ckptfs extract ckpt.pt stored
    diff -r seen stored
}

@test "other tensors are read during a long commit" {
    copy torch/wide.safetensors
    ckptfs cat ckpt params/t1 >old
    head -c 200000 /dev/urandom >new
    for options in "" atomic; do
        mount_on m ckpt "$options"
        tamper m fsync delay_enter=100s
        tracer=$!
        cp new m/params/t0 &
        eventually grep -q fsync trace
        cmp m/params/t1 old
        [[ $(ls m/params) == $'t0\nt1\nt2\nt3' && $(getfattr --only-values -n user.shape m/params/t2) == 50000 ]]
        kill -0 "$!"
        kill "$tracer"
        wait "$!"
        holds ckpt t0 new
        ckptfs umount m
        head -c 200000 /dev/urandom >new
    done
}

@test "direct_io gives the same bytes, sees edits, and never another program's" {
    tensors_file ckpt 3 3000001
    head -c 9000003 /dev/urandom | tee data | dd of=ckpt bs=1M seek=$(($(stat -c %s ckpt) - 9000003)) oflag=seek_bytes conv=notrunc status=none
    mount_on m ckpt direct_io
    cat m/params/t[012] | cmp - data
    head -c 3000001 /dev/urandom >new
    cp new m/params/t1
    cmp m/params/t1 new
    while cat m/params/t2 >seen 2>said; do cmp seen <(tail -c 3000001 data) && touch begun || exit; done &
    eventually test -e begun
    dd if=new of=ckpt bs=1M seek=$(($(stat -c %s ckpt) - 3000001)) oflag=seek_bytes conv=notrunc status=none
    wait "$!"
    grep "Stale file handle" said
    cmp -n "$(stat -c %s seen)" seen <(tail -c 3000001 data)
}

@test "reading from front to back fetches the next bytes, and no more than a few MiB" {
    tensors_file ckpt 64 1048576
    mount_on m ckpt
    tamper m sendfile delay_enter=0
    cat m/params/t{0..9} >/dev/null
    eventually grep -q '= 2097152' trace
    # LeakSanitizer cannot end under a tracer.
    kill "$!"
    wait "$!" || true
    furthest=$(grep -oE '=> \[[0-9]+' trace | cut -d '[' -f 2 | sort -n | tail -n 1)
    ((furthest < 19 << 20))
}

@test "a daemon that is forked after a large temporary file was closed still commits" {
    # A prefix that resembles a command is loaded once to tell which it is, and this pickle inflates.
    mkdir a
    perl -e 'srand 1; print "\x80\x02}(X\1\0\0\0aX", pack("V", 2e6), map(chr(97 + rand 26), 1 .. 2e6), "X\1\0\0\0nK\1u."' >a/data.pkl
    perl -MIO::Compress::Zip=zip -e 'zip "a/data.pkl" => "lst.pt"'
    mkdir m
    ckptfs lst m
    echo 100000 >m/meta/n
    [[ $(ckptfs cat lst.pt meta/n) == 100000 ]]
}

@test "fio verifies a tensor through write and through mmap, and again from the file" {
    tensors_file ckpt 2 4194304
    for engine in psync mmap; do
        job=(fio --name=job --filename=m/params/t1 --size=4m --bsrange=4k-64k --rw=randwrite
            "--ioengine=$engine" "--randseed=${#engine}" --verify=crc32c --verify_fatal=1 --fsync=16)
        mount_on m ckpt
        "${job[@]}"
        ckptfs umount m
        mount_on m ckpt
        "${job[@]}" --verify_only
        cmp m/params/t0 <(head -c 4194304 /dev/zero)
        ckptfs umount m
    done
}

# commits FROM COUNT: of every four, three are patches and one is a rename that rewrites the file
commits() {
    # shellcheck disable=SC2016
    perl -MIO::Handle -e '($from, $count) = @ARGV; open D, "<", "m/params" or die;
        for $n ($from .. $from + $count - 1) {
            if ($n % 4) { open F, "+<", "m/params/t0" and print F pack "V", $n and close F or die $! }
            else { rename((grep !/t0$/, glob "m/params/*")[0], "m/params/n$n") and D->sync or die $! } }' "$@"
}

@test "memory and descriptors stay flat over many commits" {
    tensors_file a.safetensors 2 4096
    ckptfs convert a.safetensors ckpt.pt
    mount_on m ckpt.pt
    pid=$(daemon_of m)
    descriptors() { find "/proc/$pid/fd" -mindepth 1 | wc -l; }
    commits 0 200
    memory=$(figure "$pid" status RssAnon) open=$(descriptors)
    commits 200 "${COMMITS:-100}"
    echo "# $memory KiB and $open descriptors, then $(figure "$pid" status RssAnon) and $(descriptors)" >&3
    (($(descriptors) == open))
    # A sanitizer keeps what is freed.
    [[ ${SANITIZED:-} ]] || (($(figure "$pid" status RssAnon) < memory + 1024))
    [[ $(ckptfs cat ckpt.pt params/t0 | od -An -tu4 -N4) -eq 199+${COMMITS:-100} ]]
}
