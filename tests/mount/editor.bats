#!/usr/bin/env bats
# The mount stays an ordinary folder under commands that remove, replace and look at pending things.
load helpers

mount_nested() {
    copy torch/nested.pt
    mount_on m ckpt "${1:-}"
}

@test "a file that cannot be made again after its removal is not removed" {
    copy torch/views.pt
    mount_on m ckpt
    rm m/params/expanded m/params/row
    run ! mkfifo m/params/expanded
    : >m/params/base
    run ! cp /dev/null m/params/row
    ckptfs revert m params/base
    run -1 ckptfs commit m
    [[ $output == *"params/expanded: it was to be replaced"* && $output == *"params/row: it was to be replaced"* ]]
    cmp ckpt "$FIXTURES/torch/views.pt"
}

@test "a value that cannot be changed can be removed and made again with its own text" {
    mount_nested
    tar --xattrs -C m -c meta params | cat >all.tar
    tar --xattrs -C m -xf all.tar
    ckptfs commit m
    cmp ckpt "$FIXTURES/torch/nested.pt"
    rm m/meta/device
    run ! bash -c 'echo cuda > m/meta/device'
    run -1 ckptfs commit m
    [[ $output == *"meta/device: this value cannot be changed"* ]]
}

@test "a folder that cannot be removed keeps all that is in it" {
    mount_nested
    rm -r m/params/pair/0
    run -1 ckptfs commit m
    [[ $output == *"params/pair/0: it is part of"* && $output == *"params/pair/0/w: it is removed with its folder"* ]]
    cmp ckpt "$FIXTURES/torch/nested.pt"
    ckptfs revert m
    [[ -f m/params/pair/0/w ]]
}

@test "a list is not emptied under a file that was put in it" {
    mount_nested
    cp -a m/params/model/w new
    exec 7>m/params/.busy
    rm -r m/params/history/*
    for name in extra.bak extra; do
        cp -a new m/params/history/$name
        run -1 ckptfs commit m
        [[ $output == *"params/history/0: it is removed, but its list holds a file"* ]]
        mv m/params/history/$name m/params/$name
    done
    exec 7>&-
    ckptfs commit m
    holds ckpt extra new
    [[ $(ckptfs cat ckpt meta/history) == "[]" ]]
}

@test "tensors that overlap take their own bytes back under batch" {
    copy torch/views.pt
    mount_on m ckpt batch
    tar --xattrs -C m -cf all.tar params
    tar --xattrs -C m -xf all.tar
    ckptfs umount m
    cmp ckpt "$FIXTURES/torch/views.pt"
}

@test "a folder that is reverted or made again takes files, though a shell is in the one that was removed" {
    mount_nested batch
    exec 7<m/params/ema
    rm -r m/params/ema
    ckptfs revert m
    mv m/params/model/w m/params/ema/w
    rm -r m/params/ema
    mkdir m/params/ema
    mv m/params/model/b m/params/ema/b
    [[ $(ls m/params/ema) == b && -z $(ls /dev/fd/7/) ]]
    exec 7<&-
    ckptfs commit m
    [[ $(ckptfs cat ckpt index.tsv | cut -f 1 | grep -E '^(ema|model)') == ema/b ]]
}

@test "a name that a rename has left is a new tensor, under batch too" {
    mount_nested batch
    cp m/params/model/w old
    mv m/params/model/w m/params/model/b
    printf 12345678 >m/params/model/w
    ckptfs commit m
    holds ckpt model/b old
    holds ckpt model/w <(printf 12345678)
}

@test "reverting a scratch name brings back the name that was left for it" {
    mount_nested
    mv m/params/model/w m/params/model/w.bak
    ckptfs revert m params/model/w.bak
    ckptfs umount m
    cmp ckpt "$FIXTURES/torch/nested.pt"
}

@test "what a view has refused never comes back over a later edit of its tensor" {
    copy torch/views.pt
    mount_on m ckpt
    : >m/params/base
    run ! bash -c 'echo 1 2 3 4 5 6 | cat > m/.text/row'
    ckptfs revert m params/base
    head -c 24 /dev/zero | tee new >m/params/row
    run -1 ckptfs commit m
    holds ckpt row new
}

@test "a rename that is refused only when it is planned holds up no other change" {
    copy paddle2/separate
    echo mine >ckpt/notes
    mount_on m ckpt
    mv m/params/linear_0.b_0 m/params/notes
    mv m/params/linear_1.b_0 m/params/bias
    head -c 48 /dev/urandom | tee new >m/params/linear_0.w_0
    holds ckpt linear_0.w_0 new
    [[ -f ckpt/bias && $(<ckpt/notes) == mine ]]
    run -1 ckptfs status m
    [[ ${lines[0]} == "params/notes: '"*"/notes' already exists" && $(wc -l <m/.ckptfs/status) == 1 ]]
    rm ckpt/notes
    ckptfs umount m
    [[ -f ckpt/notes && ! -e ckpt/linear_0.b_0 ]]
}

@test "3,000 tensors are pending on a few descriptors, and are saved, restored and committed" {
    tensors_file ckpt 3000 8
    mkdir m
    (ulimit -n 64 && ckptfs -o batch ckpt m)
    # shellcheck disable=SC2016
    perl -e 'for (0 .. 2999) { open F, ">", "m/params/t$_" and printf F "%08d", $_ and close F or die $! }'
    kill "$(daemon_of m)"
    flock ckpt true
    [[ $(<ckpt.unsaved/params/t2999) == 00002999 ]]
    (ulimit -n 64 && ckptfs -o batch ckpt m)
    ckptfs restore m
    ckptfs umount m
    tail -c 24000 ckpt | cmp - <(seq -f %08g 0 2999 | tr -d '\n')
}

@test "edits that a full disk cannot keep at unmount are kept in TMPDIR, and restored from there" {
    mkdir small spill
    mount -t tmpfs -o size=1m tmpfs small || skip "only root can mount a small filesystem"
    export TMPDIR=$PWD/spill
    tensors_file small/ckpt 2 100000
    head -c 100000 /dev/urandom >new
    for room in 0 2; do
        mount_on m small/ckpt
        run ! dd if=/dev/zero of=small/filler bs=4k
        truncate -s "-$((room * 4096))" small/filler
        run ! cp new "m/params/t$((room / 2))"
        fusermount3 -u m
        flock small/ckpt true
        [[ $(ls -A small) == $'ckpt\nfiller' && $(stat -c %a spill/*) == 700 ]]
        rm small/filler
        run -0 mount_on m small/ckpt
        [[ $output == *"/spill/ckptfs-unsaved-$EUID/"*"'ckptfs restore' brings them back"* ]]
        ckptfs restore m
        ckptfs umount m
        holds small/ckpt "t$((room / 2))" new
    done
    [[ -z $(ls -A spill/*) ]]
}

@test "a folder of unsaved edits that was never finished does not hide an older one" {
    cp -r "$ROOT"/tests/kept/unsaved-1/* .
    mkdir a.pt.unsaved.{2,3}
    touch a.pt.unsaved.3/manifest.json
    mount_on m a.pt
    ckptfs restore m
    [[ $(<m/meta/epoch) == 2 ]]
}

@test "index.tsv and listing.txt show what is pending" {
    mount_net batch
    mv "$W" m/params/first
    setfattr -n user.cast -v float64 m/params/linear_1.b_0
    echo 0.3 >m/program/blocks/0/ops/0004.leaky_relu/attrs/alpha
    cp m/index.tsv m/program/listing.txt .
    grep -x $'first\tfloat32\t4,3\t48' index.tsv
    grep -x $'linear_1.b_0\tfloat64\t2\t16' index.tsv
    grep 'Y=first' listing.txt
    grep 'alpha=0.3' listing.txt
    [[ $(stat -c %s m/index.tsv m/program/listing.txt) == $(stat -c %s index.tsv listing.txt) ]]
    unchanged
    ckptfs umount m
    for file in index.tsv program/listing.txt; do ckptfs cat ckpt $file | cmp - "${file##*/}"; done
}

@test "files that show no size until they are opened can be copied with sendfile" {
    for options in ro batch; do
        mount_net "$options"
        [[ $options == ro ]] || cp new "$W"
        for file in .stats/linear_0.w_0 .ckptfs/status; do
            [[ $(stat -c %s m/$file) == 0 ]]
            call sendfile m/$file >copied
            cat m/$file >shown
            cmp shown copied
            [[ -s copied || $options$file == ro.ckptfs/status ]]
        done
        ckptfs umount m
        rm -r ckpt
    done
}

@test "a second mount on one folder is refused" {
    mount_net ro
    refuses 1 "is already mounted there" ckptfs -o ro ckpt m
    refuses 1 "is already mounted there" ckptfs "$FIXTURES/torch/state.pt" m/.
    [[ $(grep -c " $PWD/m " /proc/mounts) == 1 ]]
}

@test "max_read reaches the kernel, and a larger tensor still reads whole" {
    tensors_file ckpt 1 1000000
    mount_on m ckpt max_read=65536
    grep " $PWD/m .*max_read=65536" /proc/mounts
    cmp m/params/t0 <(head -c 1000000 /dev/zero)
}

@test "output= makes the folders that are missing, and with a slash at its end is a folder" {
    copy torch/training.pt train.pt
    copy paddle2/net
    mkdir there
    for each in train.pt:new/deep/:new/deep/train.pt train.pt:other/deep/a.pt:other/deep/a.pt train.pt:there/:there/train.pt \
        ckpt:export/model.pdiparams/:export/model.pdiparams/model.pdmodel; do
        IFS=: read -r input output made <<<"$each"
        mount_on m "$input" "output=$output"
        ckptfs umount m
        ckptfs diff "$input" "$made"
        [[ -f $made ]]
        refuses 1 "already exists" ckptfs -o "output=$output" "$input" m
    done
    refuses 2 "cannot write the output in" ckptfs -o output=train.pt/a/ train.pt m
}

@test "XATTR_CREATE and XATTR_REPLACE are obeyed" {
    mount_net
    refuses 1 "File exists" call create "$W" user.shape 3,4
    refuses 1 "No data available" call replace "$W" user.lod '[]'
    call replace "$W" user.shape 4,3
    cp new m/params/.new
    refuses 1 "No data available" call replace m/params/.new user.shape 12
    call create m/params/.new user.shape 12
    [[ $(getfattr --only-values -n user.shape "$W" m/params/.new) == 4,312 ]]
}

@test "a request that the daemon does not know fails" {
    mount_net
    call ask m 1
    for number in 1000 4294967295; do refuses 1 "Invalid argument" call ask m $number; done
}
