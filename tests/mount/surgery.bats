#!/usr/bin/env bats
# Edits of a program's structure are changes like any other. tests/judge has the frameworks run them.
load helpers

OPS=m/program/blocks/0/ops VARS=m/program/blocks/0/vars

@test "removing every op waits for the user's word, and undo brings them back" {
    for fixture in paddle2/loop paddle3/loop; do
        rm -rf ckpt
        copy $fixture
        mount_on m ckpt
        rm -r "${OPS:?}"/*
        run -1 ckptfs status m
        [[ $output == *"no op would be left"* ]]
        refuses 1 "would empty" ckptfs prune m
        ckptfs commit m
        [[ -z $(ls $OPS) && $(ls m/program/blocks) == 0 ]]
        ckptfs undo m
        diff -r ckpt "$FIXTURES/$fixture"
        [[ $(cat m/program/blocks/1/ops/0000.tanh/type) == tanh ]]
        ckptfs umount m
    done
}

@test "an open folder stays its op's when earlier ops go, and when they come back" {
    mount_net
    exec 5<$OPS/0006.elementwise_add 6<$OPS/0002.elementwise_add
    echo linear_1.tmp_0 >m/program/feeds
    [[ $(ls $OPS) == 0000.feed?0001.elementwise_add* ]]
    [[ $(cat /proc/self/fd/5/inputs/Y) == linear_1.b_0 ]]
    run ! cat /proc/self/fd/6/type
    ckptfs undo m
    echo 1 >/proc/self/fd/5/attrs/axis
    [[ $(cat $OPS/000{2,6}.elementwise_add/attrs/axis) == $'-1\n1' ]]
    exec 5<&- 6<&-
}

@test "a pending removal follows its op through a commit, and is reverted, saved and restored" {
    mount_net
    rm -r $OPS/0006.elementwise_add
    echo linear_0.tmp_1 >m/program/feeds
    run -1 ckptfs status m
    [[ $output == "program/blocks/0/ops/0004.elementwise_add: it is removed, but op 5 "*0005.scale* ]]
    ckptfs revert m program/blocks/0/ops/0004.elementwise_add
    [[ $(cat $OPS/0004.elementwise_add/inputs/Y) == linear_1.b_0 ]]
    ckptfs umount m
    mount_on m ckpt batch
    mv $VARS/linear_0.tmp_1 $VARS/start
    echo linear_1.tmp_0 >m/program/fetches
    ckptfs prune m
    cp m/program/listing.txt foreseen
    fusermount3 -u m
    eventually test -e ckpt/model.pdiparams.unsaved/manifest.json
    eventually mount_on m ckpt
    ckptfs restore m
    ckptfs umount m
    ckptfs cat ckpt program/listing.txt | diff - foreseen
    [[ $(ckptfs cat ckpt program/feeds) == start && $(ckptfs cat ckpt index.tsv | grep -c linear_) == 1 ]]
}

@test "unsaved removals of ops are refused once the program has changed" {
    mount_net
    rm -r $OPS/0004.leaky_relu
    fusermount3 -u m
    eventually test -e ckpt/model.pdiparams.unsaved/manifest.json
    eventually ckptfs edit ckpt -- sh -c 'echo linear_0.tmp_1 >program/feeds'
    mount_on m ckpt
    run -1 ckptfs restore m
    [[ $output == *"the program has changed"* ]]
}

@test "edit makes a cut and a prune one step, and prune needs no mount" {
    copy paddle3/net
    ckptfs edit ckpt -- sh -ec 'mv program/blocks/0/vars/add_0.out_0 program/blocks/0/vars/h
        echo h >program/fetches; ckptfs prune .'
    [[ $(steps ckpt) == 1 && $(ckptfs cat ckpt program/fetches) == h ]]
    [[ $(ckptfs cat ckpt index.tsv | wc -l) == 3 ]]
    ckptfs edit ckpt -- sh -c 'echo matmul_0.out_0 >program/fetches'
    cp -r ckpt unpruned
    ckptfs prune -o output=copy/ ckpt
    diff -r ckpt unpruned
    [[ $(ckptfs prune ckpt 2>&1) == "ckptfs: pruned 1 op and 1 tensor" ]]
    diff -r ckpt copy
    ckptfs undo -n 3 ckpt
    diff -r ckpt "$FIXTURES/paddle3/net"
}

@test "convert writes a cut program under the stem of OUT, and replaces one only by force" {
    cut=(ckptfs convert --fetches linear_0.tmp_1 "$FIXTURES/paddle2/net")
    for out in a/cut b/cut.pdmodel c/cut.PDIPARAMS; do
        "${cut[@]}" $out
        [[ $(ls "${out%/*}") == $'cut.pdiparams\ncut.pdiparams.info\ncut.pdmodel' ]]
    done
    refuses 1 "give --force" "${cut[@]}" a/cut
    refuses 1 "does not translate" "${cut[@]}" d.json
    refuses 2 "--dtype needs" "${cut[@]}" --dtype float16 d
    refuses 1 "did you mean 'linear_0.tmp_1'" ckptfs convert --fetches linear_0.tmp1 a d
    ckptfs convert --force --fetches linear_0.tmp_0 a a/cut
    [[ $(ckptfs cat a index.tsv | wc -l) == 2 ]]
    ckptfs undo a
    diff -r a b
    "${cut[@]}" left.safetensors
    [[ $(ckptfs cat left.safetensors index.tsv | wc -l) == 3 ]]
    refuses 1 "give a folder" ckptfs convert --fetches linear_0.tmp_1 "$FIXTURES/paddle2/separate" d
    ckptfs convert --fetches linear_0.tmp_1 "$FIXTURES/paddle2/separate" d/
    [[ $(ls d) == $'__model__\nlinear_0.b_0\nlinear_0.w_0' ]]
}

@test "what cannot be operated on is refused at once" {
    mount_net
    run ! mv $OPS/0004.leaky_relu $OPS/0004.relu
    run ! mv $VARS/x $OPS/x
    run ! mv -T $VARS/x $VARS/linear_0.tmp_0
    run ! rmdir $OPS/0004.leaky_relu
    ckptfs status m
    refuses 1 "name the mount's folder" ckptfs prune ckpt
    copy paddle2/training training
    refuses 1 "no outputs" ckptfs prune training
    copy torch/state.pt state.pt
    refuses 1 "no program" ckptfs prune state.pt
    copy torch/script.ptl script.ptl
    refuses 1 "cannot remove the ops" ckptfs prune script.ptl
    mount_on s script.ptl
    run ! rm -r s/program/blocks/0/ops/0000.*
    ckptfs status s
}

@test "pruning a program without its parameter file keeps what that file must go with" {
    mkdir ckpt
    cp "$FIXTURES/paddle2/net/model.pdmodel" ckpt
    ckptfs convert --fetches linear_0.tmp_1 ckpt/model.pdmodel cut
    cp "$FIXTURES/paddle2/net/model.pdiparams" cut.pdiparams
    ckptfs diff --no-program cut "$FIXTURES/paddle2/net"
}

@test "diff prints ops on a terminal, and the listing's lines in a pipe" {
    pair="$FIXTURES/paddle2/net $FIXTURES/paddle2/tanh"
    NO_COLOR=1 script -qc "ckptfs diff $pair" /dev/null </dev/null | grep -c program | grep -x 1
    # shellcheck disable=SC2086
    run -1 ckptfs diff $pair
    [[ $output == *$'program:\n'*"+ tanh("* ]]
}
