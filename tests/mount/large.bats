#!/usr/bin/env bats
# Files above 64 MiB, which change their size in place, and share their data when they are rewritten.
load helpers

# large_file NAME: 20 tensors of 4 MiB, of which t3 and t19 are not zeros, and are in files too
large_file() {
    tensors_file zeros.safetensors 20 $((4 << 20))
    head -c 4M /dev/urandom >t3
    head -c 4M /dev/urandom >t19
    ckptfs edit zeros.safetensors -- cp "$PWD/t3" "$PWD/t19" params
    ckptfs convert zeros.safetensors "$1"
    ckptfs cat zeros.safetensors .npy/t3.npy >new.npy
}

# on_disk KIND: makes the folder disk a filesystem of that kind
on_disk() {
    truncate -s 400M image
    mkdir disk
    "mkfs.$1" -q image >/dev/null
    mount -o loop image disk || skip "this user or kernel cannot mount $1"
}

# unshared FILE: how many of its 4 KiB blocks no other file has
unshared() {
    filefrag -sv -b4096 "$1" | awk -F: '$1 + 0 == NR - 4 && !/shared/ { n += $4 } END { print n + 0 }'
}

@test "a tensor that is being removed in place never reads as zeros, or short" {
    for target in "a.pt t3" "a.safetensors t19"; do
        read -r name tensor <<<"$target"
        large_file "$name"
        mount_on m "$name" direct_io
        inode=$(stat -c %i "$name")
        tamper m fsync delay_exit=100000
        tracer=$!
        exec 4<"m/params/$tensor"
        rm "m/params/$tensor"
        ckptfs commit m &
        while kill -0 $! 2>/dev/null; do
            perl -e 'sysseek STDIN, 0, 0; print while sysread STDIN, $_, 1 << 20' <&4 | cmp - "$tensor"
        done
        wait $!
        exec 4<&-
        # LeakSanitizer cannot end under a tracer.
        kill "$tracer"
        wait "$tracer" || true
        ckptfs umount m
        [[ $(stat -c %i "$name") == "$inode" ]]
        run -2 ckptfs cat "$name" "params/$tensor"
    done
}

@test "a disk with room for the journal and not for the new tensor leaves the file and its history as they were" {
    on_disk ext4
    large_file disk/a.pt
    ckptfs edit disk/a.pt -- mv params/t0 params/first
    before=$(sums disk/a.pt)
    mount_on m disk/a.pt
    head -c 1G /dev/zero >disk/filler || truncate -s -6M disk/filler
    sync disk/filler
    refuses 1 "No space left" cp new.npy m/.npy/
    [[ $(sums disk/a.pt) == "$before" && ! -e disk/a.pt.ckptfs-journal && $(steps m) == 1 ]]
    truncate -s -4M disk/filler
    sync disk/filler
    ckptfs umount m
    holds disk/a.pt new t3
    [[ $(steps disk/a.pt) == 2 ]]
}

shares_what_has_not_moved() {
    on_disk "$1"
    large_file disk/a.pt
    ckptfs convert disk/a.pt disk/a.safetensors
    ckptfs convert disk/a.pt disk/a.npz
    for name in disk/a.{pt,safetensors,npz}; do
        ln "$name" "$name.before"
        ckptfs edit "$name" -- sh -c 'rm params/t[0-2] && mv params/t3 params/renamed'
        holds "$name" renamed t3
        holds "$name" t19 t19
        ckptfs check "$name"
        echo "$name: $(unshared "$name") blocks are its own"
        (($(unshared "$name") > 0 && $(unshared "$name") < 64))
    done
}

@test "a rewrite on XFS shares the data that it keeps" {
    shares_what_has_not_moved xfs
}

@test "a rewrite on btrfs shares the data that it keeps" {
    shares_what_has_not_moved btrfs
}
