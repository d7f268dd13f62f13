#!/usr/bin/env bats
# The rules for content, and the two ways of committing.
load helpers

@test "each standard tool commits, in both ways, and no other byte changes" {
    for options in "" atomic; do
        mount_net "$options"
        # The last record is 24 bytes of this tensor.
        tail=m/params/linear_1.w_0
        for command in "cat new > $tail" "cp new $tail" "tee $tail < new" "dd if=new of=$tail bs=5" "dd if=new of=$tail conv=notrunc"; do
            head -c 24 /dev/urandom >new
            inode=$(stat -c %i ckpt/model.pdiparams)
            eval "$command" >/dev/null
            cat <(head -c -24 before) new | cmp - ckpt/model.pdiparams
            replaced=$(($(stat -c %i ckpt/model.pdiparams) != inode))
            [[ $replaced == $((${#options} > 0)) ]]
        done
        [[ $(ls ckpt) == $'model.pdiparams\nmodel.pdiparams.info\nmodel.pdmodel' ]]
        ckptfs umount m
        rm -r ckpt
    done
}

@test "too few or too many bytes fail, are explained, hold up umount, and revert" {
    mount_net
    cp "$W" old
    for size in 47 49; do
        head -c $size /dev/urandom >bad
        for command in "cp bad $W" "cat bad > $W" "dd if=bad of=$W"; do
            run ! bash -c "$command"
            unchanged
            cmp bad "$W"
            run -1 ckptfs status m
            [[ ${lines[0]} == "params/linear_0.w_0: it has $size bytes, and float32 [4,3] wants 48" ]]
            run -1 ckptfs umount m
            [[ $output == *linear_0.w_0* ]]
            ckptfs revert m
            ckptfs status m
            cmp old "$W"
        done
    done
    ckptfs umount m
    unchanged
}

@test "a pending tensor does not hold up another, and later writes complete it" {
    mount_net
    run ! bash -c "head -c 20 new > $W"
    head -c 8 new | tee bias >m/params/linear_1.b_0
    holds ckpt linear_1.b_0 bias
    tail -c 28 new >>"$W"
    holds ckpt linear_0.w_0 new
}

@test "a shell's flush before it writes commits nothing" {
    mount_net
    exec 7>"$W"
    bash -c true
    unchanged
    cat new >&7
    exec 7>&-
    holds ckpt linear_0.w_0 new
}

@test "a truncation that no write follows stays pending" {
    mount_net
    : >"$W"
    run -1 ckptfs commit m
    unchanged
    ckptfs revert m "$W"
    ckptfs status m
}

@test "unwritten bytes wait until commit takes them as zeros" {
    mount_net
    printf x | dd of="$W" bs=1 seek=47 2>/dev/null
    ckptfs commit m
    cp ckpt/model.pdiparams before
    : >"$W"
    printf x | dd of="$W" bs=1 seek=47 conv=notrunc
    unchanged
    grep -q '47 of its 48 bytes are not written' m/.ckptfs/log
    run -1 ckptfs umount m
    ckptfs commit m
    holds ckpt linear_0.w_0 <(head -c 47 /dev/zero; printf x)
}

@test "a second writer that truncates gets EBUSY" {
    mount_net
    exec 7>"$W"
    run ! cp new "$W"
    [[ $output == *busy* ]]
    cat new >&7
    exec 7>&-
    holds ckpt linear_0.w_0 new
}

@test "a write to another view of a pending tensor gets EBUSY" {
    copy torch/views.pt
    mount_on m ckpt
    : >m/params/base
    run ! cp m/params/row m/params/sliced
    [[ $output == *busy* ]]
}

@test "a rename over a tensor of the wrong size changes neither file" {
    mount_net
    echo short >m/params/.new
    run ! mv m/params/.new "$W"
    [[ $(cat m/params/.new) == short && $(stat -c %s "$W") == 48 ]]
    unchanged
}

@test "a reader of a file that is replaced keeps the old bytes" {
    mount_net
    cp "$W" old
    mv "$W" "$W.bak"
    { cat new >"$W"; cmp - old; } <"$W.bak"
    holds ckpt linear_0.w_0 new
    ckptfs umount m
    cmp old ckpt/model.pdiparams.unsaved/params/linear_0.w_0.bak
}

@test "writing the same bytes leaves the file alone" {
    mount_net atomic
    stat -c '%i %z' ckpt/* >first
    cp "$W" same
    cp same "$W"
    stat -c '%i %z' ckpt/* | cmp - first
}

@test "a replaced file keeps its mode, owner and xattrs, and its other links keep the old bytes" {
    copy torch/state.safetensors real
    chmod 640 real
    setfattr -n user.note -v kept real
    if ((EUID == 0)); then chown 1234:1234 real; fi
    ln real other
    ln -s real ckpt
    wanted=$(stat -c '%a %u %g' real)
    mount_on m ckpt
    head -c 8 /dev/zero | tee new >m/params/3.bias
    holds real 3.bias new
    cmp other "$FIXTURES/torch/state.safetensors"
    [[ -L ckpt && $(stat -c '%a %u %g' real) == "$wanted" && $(getfattr --only-values -n user.note real) == kept ]]
}

@test "ro refuses writes, and so does a checkpoint that is not writable" {
    mount_net ro
    run ! cp new "$W"
    [[ $output == *Read-only* ]]
    chmod a-w ckpt/model.pdiparams
    run -0 mount_on other ckpt
    [[ $output == *"so the mount is read-only"* ]]
    run ! touch other/params/new
    ckptfs status other
}

@test "a new mount waits for the daemon that is still saving, and shows what it saved" {
    mount_net
    pid=$(daemon_of m)
    mv "$W" m/params/moved
    kill -STOP "$pid"
    umount -c -l m || fusermount3 -uz m
    (sleep 0.2 && kill -CONT "$pid") &
    mount_on other ckpt
    [[ -f other/params/moved ]]
}

@test "one writable mount at a time, even after the file is replaced" {
    mount_net atomic
    mkdir other
    refuses 1 "already mounted for writing" ckptfs ckpt other
    cp new "$W"
    refuses 1 "already mounted for writing" ckptfs ckpt/model.pdmodel other
    mount_on other ckpt ro
    ckptfs umount m
    mount_on m ckpt
}

# bats test_tags=large
@test "another program's change gives ESTALE, and pending edits are kept" {
    for meddle in "cp other ckpt" "cp -p other ckpt" "truncate -s 100 ckpt" "cp other next; mv next ckpt" "rm ckpt"; do
        copy torch/wide.safetensors
        { head -c -4 ckpt; printf abcd; } >other
        touch -r ckpt other
        mount_on m ckpt
        head -c 200000 /dev/urandom >new
        run ! bash -c "head -c 10 new > m/params/t0"
        exec 7<m/params/t3 8>>m/params/t0
        eval "$meddle"
        cp ckpt newcomer || : >newcomer
        for command in "cat m/params/t1" "cat <&7" "tail -c +11 new | cat >&8"; do
            run ! bash -c "$command"
            [[ $output == *"Stale file handle"* ]]
        done
        exec 7<&- 8>&-
        cmp -n 200000 m/params/t0 new
        run ! ckptfs umount m
        pid=$(daemon_of m)
        fusermount3 -u m
        eventually test ! -e "/proc/$pid/fd/0"
        cmp -n 200000 ckpt.unsaved/params/t0 new
        [[ ! -e ckpt ]] || cmp ckpt newcomer
        rm -rf ckpt ckpt.unsaved
    done
}

@test "output= leaves the source alone, for one file and for several" {
    head -c 8 /dev/urandom >new
    for each in torch/training.pt:out.pt:model/3.bias torch/shards:folder:3.bias torch/script.flat.ptl:out.ptl:3.bias \
        paddle2/net:edited.pdiparams:linear_1.b_0 paddle2/separate-bare:bare:linear_1.b_0 paddle3/protocol2.pdparams:p2:head.bias; do
        IFS=: read -r fixture output name <<<"$each"
        copy "$fixture"
        mount_on m ckpt "output=$output"
        [[ ! -e $output ]]
        for _ in 1 2; do
            head -c 8 /dev/urandom | tee new >"m/params/$name"
            holds "$output" "$name" new
        done
        refuses 1 "already mounted" ckptfs "$output" m
        ckptfs umount m
        diff -r ckpt "$FIXTURES/$fixture"
        [[ $(ckptfs diff ckpt "$output" | wc -l) == 1 ]]
        refuses 1 "already exists" ckptfs -o "output=$output" ckpt m
        rm -r ckpt
    done
    [[ -f edited.pdmodel && -f edited.pdiparams.info ]]
}

@test "a Hugging Face snapshot is read-only without output=" {
    mkdir -p repo/blobs repo/snapshots/main
    for file in "$FIXTURES"/torch/shards/*; do
        sum=$(sha256sum <"$file" | cut -c 1-64)
        cp "$file" "repo/blobs/$sum"
        ln -s "../../blobs/$sum" "repo/snapshots/main/${file##*/}"
    done
    run -0 mount_on m repo/snapshots/main
    [[ $output == *"Hugging Face cache"* ]]
    run ! rm m/params/3.bias
    mount_on o repo/snapshots/main output=mine
    rm o/params/3.bias
    ckptfs umount o
    [[ $(ckptfs diff repo/snapshots/main mine) == "removed  3.bias"* ]]
    diff -r repo/snapshots/main "$FIXTURES/torch/shards"
}

@test "on a full filesystem close fails with ENOSPC, and the edit commits once there is room" {
    mkdir small
    mount -t tmpfs -o size=1m tmpfs small || skip "only root can mount a small filesystem"
    for options in "" atomic; do
        copy torch/state.safetensors small/ckpt
        mount_on m small/ckpt "$options"
        run ! dd if=/dev/zero of=small/filler bs=4k
        head -c 48 /dev/urandom >new
        run ! cp new m/params/0.weight
        [[ $output == *"No space left"* ]]
        cmp small/ckpt "$FIXTURES/torch/state.safetensors"
        run -1 ckptfs status m
        [[ ${lines[0]} == *"No space left"* ]]
        rm small/filler
        ckptfs commit m
        holds small/ckpt 0.weight new
        ckptfs umount m
        [[ $(ls -A small) == ckpt ]]
    done
}

@test "text takes quoted cells and comment lines, as spreadsheets and savetxt write them" {
    tensors_file ckpt 1 4
    mount_on m ckpt
    n=0
    for form in '"%s","2"\r\n"3","4"\r\n' '# 9 9\n%s 2\n# 9\n3 4\n' '\xef\xbb\xbf# a,b\n"%s";2\n3;" 4"'; do
        # shellcheck disable=SC2059
        printf "$form" $((++n)) >given
        cp given m/.text/t0
        [[ $(ckptfs cat ckpt params/t0 | od -An -tu1 | xargs) == "$n 2 3 4" ]]
    done
    echo '"1,5" 3 4' >given
    run -1 cp given m/.text/t0
}
