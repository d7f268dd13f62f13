#!/usr/bin/env bats
# Other users, and storage that is shared.
load helpers

# serve CACHE-MODE: the folder back, through rclone, on the folder shared
serve() {
    mkdir -p back shared
    rclone mount --config /dev/null --cache-dir cache --vfs-cache-mode "$1" --vfs-write-back 500ms --buffer-size 0 \
        "$PWD/back" "$PWD/shared" 2>rclone.log 3>&- &
    eventually mountpoint -q shared
}

# edits_through_rclone CACHE-MODE OPTIONS...
edits_through_rclone() {
    mkdir back
    copy torch/wide.safetensors back/a
    copy paddle2/net back/net
    serve "$1"
    for options in "${@:2}"; do
        mount_on m shared/a "$options"
        for name in t1 t2; do
            head -c 200000 /dev/urandom >"$name"
            cp "$name" m/params
            # By then the kernel has forgotten the times that it first saw.
            sleep 1.1
            cmp m/params/t3 <(tail -c 200000 "$FIXTURES/torch/wide.safetensors")
            eventually holds back/a "$name" "$name"
        done
        ckptfs umount m
    done
    mount_on m shared/net
    cp m/params/linear_0.w_0 weight
    mv m/params/linear_0.w_0 m/params/z
    ckptfs umount m
    eventually holds back/net z weight
    no_debris() { [[ -z $(find back -name '*.ckptfs-*') ]]; }
    eventually no_debris
}

@test "rclone with no cache takes no write in place, and commits replace the file" {
    edits_through_rclone off rw atomic
}

@test "rclone with a cache for writes takes patches" {
    edits_through_rclone writes rw
}

@test "replacements through rclone's cache are each stored, or refused with the reason" {
    mkdir back
    copy torch/wide.safetensors back/a
    ckptfs extract back/a wanted
    serve writes
    mount_on m shared/a atomic
    for name in t0 t1 t2 t3; do
        head -c 200000 /dev/urandom >"$name"
        if cp "$name" m/params; then cp "$name" wanted; else grep "$name: 'a' was changed" m/.ckptfs/log; fi
    done
    cmp t0 wanted/t0
    ckptfs umount --discard m
    for name in t0 t1 t2 t3; do eventually holds back/a "$name" "wanted/$name"; done
}

@test "a file that is replaced through rclone gives ESTALE" {
    mkdir back
    copy torch/wide.safetensors back/a
    serve off
    mount_on m shared/a
    { head -c -4 back/a; printf abcd; } >other
    cp other shared/next
    mv shared/next shared/a
    refuses 1 "Stale file handle" cp m/params/t0 m/params/t1
    cmp back/a other
}

@test "mounting through rclone reads only headers" {
    mkdir back
    tensors_file back/a.safetensors 8 33554432
    for name in b.pt c.pdparams d.pdiparams; do ckptfs convert back/a.safetensors "back/$name"; done
    serve off
    for name in a.safetensors b.pt c.pdparams d.pdiparams; do
        before=$(figure "$!" io rchar)
        mount_on m "shared/$name"
        [[ $(find m/params -size 32M | wc -l) == 8 ]]
        echo "$name: rclone read $(($(figure "$!" io rchar) - before)) bytes"
        (($(figure "$!" io rchar) - before < 16 << 20))
        ckptfs umount m
    done
}

as_nobody() {
    setpriv --reuid nobody --regid nogroup --clear-groups "$@"
}

# Lets everyone as far as the test's folder, and gives them a copy of the program there.
admit_nobody() {
    ((EUID == 0)) || skip "only root can be another user"
    chmod a+x "$BATS_RUN_TMPDIR" "$BATS_RUN_TMPDIR/test" .
    cp "$(command -v ckptfs)" .
    as_nobody ls "$PWD/ckptfs"
}

@test "another user reads no more of the mount, its stage and its leavings than of the checkpoint" {
    admit_nobody
    mkdir -m 777 spill
    for each in :644:1 allow_other:644:0 allow_other:640:1; do
        IFS=: read -r options mode code <<<"$each"
        install -m "$mode" "$FIXTURES/torch/wide.safetensors" ckpt
        TMPDIR=$PWD/spill mount_on m ckpt "$options"
        pid=$(daemon_of m)
        run ! bash -c "head -c 9 ckpt > m/params/t0"
        for path in params/t0 params/t1 .npy/t1.npy index.tsv .ckptfs/log; do
            run "-$code" as_nobody cat "m/$path"
        done
        run ! as_nobody tee m/params/t1 <ckpt
        run ! as_nobody ./ckptfs revert m
        run ! as_nobody ls "/proc/$pid/fd"
        [[ -z $(ls -A spill) ]]
        kill "$pid"
        eventually test -f ckpt.unsaved/manifest.json
        refuses 1 "Permission denied" as_nobody cat ckpt.unsaved/params/t0
        eventually flock -n ckpt true
        rm -r ckpt.unsaved
    done
}

@test "a journal and a file that is not installed yet are their owner's alone" {
    admit_nobody
    install -m 600 "$FIXTURES/torch/wide.safetensors" ckpt
    head -c 200000 /dev/urandom >new
    for each in :journal atomic:new; do
        mount_on m ckpt "nohistory,${each%:*}"
        # The daemon dies at its first sync, which leaves the file to be looked at.
        tamper m fsync signal=KILL
        run ! cp new m/params/t0
        wait "$!"
        run -1 ckptfs umount m
        refuses 1 "Permission denied" as_nobody cat "ckpt.ckptfs-${each#*:}"
    done
    cmp ckpt "$FIXTURES/torch/wide.safetensors"
}

@test "an ordinary user mounts, edits and unmounts through fusermount3" {
    admit_nobody
    as_nobody test -w /dev/fuse || skip "/dev/fuse is kept for root"
    install -d -o nobody home home/m
    install -o nobody -m 600 "$FIXTURES/torch/wide.safetensors" home/ckpt
    head -c 200000 /dev/urandom >new
    as_nobody sh -ec './ckptfs home/ckpt home/m; cp new home/m/params/t0; ./ckptfs umount home/m'
    holds home/ckpt t0 new
}

@test "a folder or a filesystem that is read-only mounts read-only, and says so" {
    mkdir folder
    copy torch/state.pt folder/a.pt
    chmod a-w folder
    run -0 mount_on m folder/a.pt
    chmod u+w folder
    [[ $output == *"folder' is not writable, so the mount is read-only"* ]]
    refuses 1 "Read-only" touch m/params/new
    mount --bind -o ro folder folder || skip "only root can make a read-only filesystem"
    run -0 mount_on other folder/a.pt
    [[ $output == *"so the mount is read-only"* ]]
}
