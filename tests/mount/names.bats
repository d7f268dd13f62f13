#!/usr/bin/env bats
# The rules for names, shapes and dtypes, and for how a mount ends.
load helpers

# lacks CKPT NAME: the checkpoint on disk loads, and has no such tensor
lacks() {
    local index
    index=$(ckptfs cat "$1" index.tsv) && ! grep -q "^$2" <<<"$index"
}

mount_training() {
    copy torch/training.pt
    mount_on m ckpt "${1:-}"
    P=m/params/model
}

@test "a removal is committed after a quiet second, but not by another file's flush" {
    mount_training
    exec 7>>"$P/0.bias"
    rm "$P/3.bias"
    head -c 12 /dev/zero >"$P/1.bias"
    ckptfs cat ckpt index.tsv | grep -q ^model/3.bias
    exec 7>&-
    eventually lacks ckpt model/3.bias
}

@test "sync commits at once" {
    mount_training
    mv "$P/3.bias" "$P/b"
    sync m
    lacks ckpt model/3.bias
}

@test "a name that is removed and made again is the same tensor, in its place and with its ties" {
    copy torch/views.pt
    mount_on m ckpt
    head -c 96 /dev/urandom >new
    install new m/params/base
    [[ $(getfattr --only-values -n user.shape m/params/base) == 4,6 && m/params/base -ef m/params/tied ]]
    holds ckpt tied new
    [[ $(stat -c %s ckpt) == $(stat -c %s "$FIXTURES/torch/views.pt") ]]
}

@test "a new file is pending until it has a shape and a dtype, however they are typed" {
    mount_training
    for typed in '2,3 fp16' '[2, 3] F16' '(2,3) half' '2x3 torch.float16'; do
        head -c 12 /dev/urandom | tee new >"$P/added"
        run -1 ckptfs status m
        setfattr -n user.shape -v "${typed% *}" "$P/added"
        setfattr -n user.dtype -v "${typed##* }" "$P/added"
        ckptfs commit m
        ckptfs cat ckpt index.tsv | grep -qx $'model/added\tfloat16\t2,3\t12'
        holds ckpt model/added new
        rm "$P/added"
        ckptfs commit m
    done
    run ! setfattr -n user.shape -v 2,,3 "$P/3.bias"
    run ! setfattr -n user.dtype -v float33 "$P/3.bias"
    setfattr -n user.kind -v anything "$P/3.bias"
    ckptfs status m
}

@test "what a format cannot hold is refused, and the log says why" {
    copy torch/state.safetensors
    mount_on m ckpt
    run ! mkdir m/params/folder
    run ! setfattr -n user.cast -v complex128 m/params/3.bias
    run ! ln -s 3.bias m/params/link
    grep -q 'params/folder: the checkpoint cannot take a new folder' m/.ckptfs/log
    grep -q 'params/3.bias: safetensors has no complex128' m/.ckptfs/log
    copy torch/script.pt module
    mount_on s module
    cp -a s/params/3.bias s/params/attribute
    rm s/params/0.bias
    run -1 ckptfs commit s
    [[ $output == *"attribute: the checkpoint cannot take a new tensor"* && $output == *"0.bias: it is part of"* ]]
    cmp module "$FIXTURES/torch/script.pt"
}

@test "ln is a tie where the format has them, and a copy elsewhere" {
    mount_training
    ln "$P/3.bias" "$P/tied"
    head -c 8 /dev/zero | tee new >"$P/tied"
    holds ckpt model/3.bias new
    grep -q 'it is tied, so this changed params/model/tied too' m/.ckptfs/log
    copy torch/state.safetensors flat
    mount_on f flat
    ln f/params/3.bias f/params/copy
    cp new f/params/copy
    holds flat copy new
    run ! holds flat 3.bias new
}

@test "removing or renaming in a view never changes the model" {
    mount_training
    rm m/.npy/model/3.bias.npy m/.text/model/0.bias
    mv m/.npy/model/1.bias.npy m/.npy/model/other.npy
    ckptfs commit m
    [[ -f m/.npy/model/3.bias.npy && -f m/.text/model/0.bias && -f m/.npy/model/1.bias.npy ]]
    cmp ckpt "$FIXTURES/torch/training.pt"
}

@test "text that is not the tensor's is refused, with its line" {
    mount_training
    while IFS='|' read -r text reason; do
        run ! bash -c "printf '$text' | cat > m/.text/model/3.bias"
        run -1 ckptfs status m
        [[ $output == *"$reason"* ]]
    done <<'END'
1\nabc|line 2: 'abc' is not a number
1 2 3|it has 3 values, and the tensor has 2
0: 1\n0: 2|line 2: the index 0 is given twice
0: 1\n2|some values have an index, and some have none
1 1e39|float32 cannot hold '1e39'
END
    run ! bash -c 'echo abc > m/.text/model/3.bias'
    run ! bash -c 'echo 1.5 > m/meta/epoch'
    cmp ckpt "$FIXTURES/torch/training.pt"
    ckptfs revert m
    [[ $(cat m/meta/epoch) == 3 ]]
}

@test "revert undoes names, all or some" {
    mount_training batch
    mount_on original ckpt ro
    (
        cd m/params
        mv model/0.bias t
        mv model/1.bias model/0.bias
        mv t model/1.bias
        mkdir -p a/b
        mv model/3.bias a/b
        rm -r optimizer
        mv model/1.weight model/1.running_var
        mv model a/b/net
        echo new >file
    )
    ckptfs revert m params/file params/optimizer
    [[ ! -e m/params/file && -f m/params/optimizer/state/0/step && -d m/params/a/b/net ]]
    ckptfs revert m
    ckptfs status m
    diff -r m original
}

@test "umount names the scratch that it drops, and --discard what was pending" {
    mount_training
    echo swap >"$P/.3.bias.swp"
    run -0 ckptfs umount m
    [[ $output == *"dropped the scratch file params/model/.3.bias.swp"* ]]
    mount_on m ckpt
    : >"$P/3.bias"
    run -0 ckptfs umount --discard m
    [[ $output == *params/model/3.bias* && $(ls) == $'ckpt\nm' ]]
}

@test "a busy mount is not unmounted, and takes edits afterwards" {
    mount_training
    exec 7<"$P/3.bias"
    run ! ckptfs umount m
    exec 7<&-
    echo 4 >m/meta/epoch
    [[ $(ckptfs cat ckpt meta/epoch) == 4 ]]
}

@test "fusermount3 -u commits what is valid, keeps the rest, and never overwrites what it kept" {
    mount_training
    for n in 1 2; do
        run ! bash -c "echo part$n | cat > $P/3.bias"
        mv "$P/$((n - 1)).bias" "$P/renamed$n"
        fusermount3 -u m
        flock ckpt true
        eventually flock -n ckpt true
        run -0 mount_on m ckpt
        [[ $output == *"'ckptfs restore' brings them back"* && -f $P/renamed$n ]]
    done
    [[ $(cat ckpt.unsaved/params/model/3.bias ckpt.unsaved.2/params/model/3.bias) == $'part1\npart2' ]]
    [[ $(stat -c %a ckpt.unsaved) == 700 ]]
    ckptfs restore m
    [[ $(cat "$P/3.bias") == part2 ]]
}

@test "restore refuses an entry whose tensor has changed since" {
    mount_training batch
    head -c 8 /dev/zero >"$P/3.bias"
    head -c 12 /dev/zero >"$P/0.bias"
    kill "$(daemon_of m)"
    flock ckpt true
    mount_on m ckpt
    printf 12345678 >"$P/3.bias"
    run -1 ckptfs restore m
    [[ $output == *"refused params/model/3.bias: it has changed"* ]]
    ckptfs umount m
    holds ckpt model/3.bias <(printf 12345678)
    holds ckpt model/0.bias <(head -c 12 /dev/zero)
    [[ -f ckpt.unsaved/params/model/3.bias ]]
}

@test "symlinks planted at the journal's and the unsaved folder's names are not followed" {
    mount_training
    mkdir elsewhere
    echo precious >victim
    ln -s victim ckpt.ckptfs-journal
    ln -s victim ckpt.ckptfs-new
    ln -s elsewhere ckpt.unsaved
    head -c 8 /dev/zero >"$P/3.bias"
    mv "$P/0.bias" "$P/b"
    : >"$P/1.bias"
    kill "$(daemon_of m)"
    eventually test -f ckpt.unsaved.2/manifest.json
    [[ $(cat victim) == precious && -z $(ls elsewhere) ]]
    lacks ckpt model/0.bias
}

@test "a backup whose unwritten bytes can no longer be read is not kept as if they were zeros" {
    tensors_file ckpt 2 8192
    mount_on m ckpt batch
    printf new | dd of=m/params/t0 bs=1 seek=5 conv=notrunc status=none
    mv m/params/t0 m/params/t0~
    touch ckpt
    fusermount3 -u m
    eventually test -e ckpt.unsaved/manifest.json
    [[ $(tr -d ' \n' <ckpt.unsaved/manifest.json) == *'"written":[5,8]'* ]]
}

@test "the total size in an index follows a removal and keeps its type, and a placeholder stays" {
    index=ckpt/model.safetensors.index.json
    for pair in 148:140 1.48e2:140.0 148.125:140.125 '"148":"140"' '"148.0":"140.0"' 4:140 0:0 -1:-1 '"n/a":"n/a"'; do
        copy torch/shards
        sed -i "s|: 148\$|: ${pair%:*}|" $index
        ckptfs edit ckpt -- rm params/3.bias
        grep -x " *\"total_size\": ${pair#*:}" $index
        rm -r ckpt
    done
}

@test "revert takes the path of the view that a tensor was written through" {
    copy torch/training.pt
    mount_on m ckpt batch
    echo 7 8 9 >m/.text/model/0.bias
    cp m/.npy/model/{1.weight,1.bias}.npy
    cp m/.npy/model/{1.weight,added}.npy
    refuses 1 "kept under 'params/model'" ckptfs revert m .text/model
    refuses 1 "kept under 'params'" ckptfs revert m .npy/
    ckptfs revert m .text/model/0.bias m/.npy/model/added.npy
    [[ $(ckptfs status m | grep -c "waits for") == 1 ]]
    ckptfs revert m .npy/model/1.bias.npy
    ckptfs umount m
    cmp ckpt "$FIXTURES/torch/training.pt"
}
