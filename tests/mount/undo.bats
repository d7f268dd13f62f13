#!/usr/bin/env bats
# Undo, redo and earlier states.
load helpers

# goes_back FIXTURE EDIT...: each edit is a step. All are undone and redone, mounted and unmounted.
goes_back() {
    local edit i states=()
    echo "fixture $1"
    rm -rf ckpt
    copy "$1"
    shift
    states+=("$(sums ckpt)")
    mount_on m ckpt
    for edit; do
        echo "edit: $edit"
        (cd m && eval "$edit")
        ckptfs commit m
        [[ $(sums ckpt) != "${states[-1]}" ]]
        states+=("$(sums ckpt)")
    done
    for target in m ckpt; do
        [[ $(steps "$target") == "$#" ]]
        for ((i = $# - 1; i >= 0; i--)); do
            ckptfs undo "$target"
            [[ $(sums ckpt) == "${states[i]}" ]]
            [[ $target == ckpt ]] || shows_checkpoint
        done
        refuses 1 "no step that can be undone" ckptfs undo "$target"
        for ((i = 1; i <= $#; i++)); do
            ckptfs redo "$target"
            [[ $(sums ckpt) == "${states[i]}" ]]
            [[ $target == ckpt ]] || shows_checkpoint
        done
        refuses 1 "no step that can be redone" ckptfs redo "$target"
        [[ $target == ckpt ]] || ckptfs umount m
    done
    ckptfs undo -n $# ckpt
    [[ $(sums ckpt) == "${states[0]}" ]]
    ckptfs redo -n $# ckpt
    [[ $(sums ckpt) == "${states[-1]}" ]]
    ckptfs history --clear ckpt
}

# The mount on m shows what a new one does, in every view. A second daemon is slow under the
# sanitizers, so there the views are only read.
shows_checkpoint() {
    if [[ ${SANITIZED:-} ]]; then
        find m m/.npy m/.text m/.stats -type f -exec cat {} + >/dev/null
        return
    fi
    mount_on fresh ckpt ro
    for view in . .npy .text .stats; do diff -r "m/$view" "fresh/$view"; done
    diff <(cd m && getfattr -Rd params | sort) <(cd fresh && getfattr -Rd params | sort)
    ckptfs umount fresh
}

# bats test_tags=large
@test "each kind of edit to a flat checkpoint is undone and redone byte for byte" {
    for fixture in state.pt legacy.pt deflated.pt zip64.pt parameters.{zip,flat}.bin state.safetensors shards shards-torch; do
        goes_back "torch/$fixture" 'scramble params/0.weight' 'mv params/0.bias params/moved' 'rm params/1.bias' \
            'cp .npy/3.weight.npy .npy/added.npy' 'setfattr -n user.cast -v float64 params/3.bias'
    done
}

# bats test_tags=large
@test "each kind of edit to folders, lists and values is undone and redone byte for byte" {
    for fixture in training.pt legacy-training.pt; do
        goes_back "torch/$fixture" 'echo 77 >meta/epoch' 'mv params/model params/net' 'mkdir params/empty' \
            'ln params/net/0.bias params/tie' 'rm meta/loss' 'rm -r params/optimizer/state/1' \
            'setfattr -n user.shape -v 12 params/net/0.weight' 'rm -r params/optimizer'
    done
    goes_back torch/nested.pt 'rm -r params/history/0'
    goes_back torch/state.safetensors 'echo text >meta/__metadata__/note'
    # shellcheck disable=SC2016
    for fixture in torch/{module.pt,views.pt,script.pt,script.ptl,script.flat.ptl} paddle2/rows.pdtensor paddle3/{nested.pdstates,sliced3.pdparams}; do
        goes_back "$fixture" 'scramble "$(find params -type f -size +0 | sort | head -n 1)"'
    done
}

# bats test_tags=large
@test "each kind of edit to Paddle's files and programs is undone and redone byte for byte" {
    for fixture in paddle2/{net,separate} paddle3/net; do
        # shellcheck disable=SC2016
        goes_back "$fixture" 'scramble "$(find params -type f | sort | tail -n 1)"' 'mv "$(find params -type f | sort | head -n 1)" params/moved' \
            'setfattr -n user.cast -v float64 params/moved' \
            'echo 0.5 >"$(find program -name alpha -o -name negative_slope)"'
    done
    for fixture in paddle2/protocol2.pdparams paddle3/protocol4.pdparams; do
        goes_back $fixture 'scramble params/hidden.weight' 'mv params/hidden.bias params/moved' 'rm params/moved' \
            'cp .npy/hidden.weight.npy .npy/added.npy' 'setfattr -n user.cast -v float64 params/hidden.weight'
    done
}

# bats test_tags=large
@test "each kind of edit to GGUF, ONNX and a .pt2 is undone and redone byte for byte" {
    for fixture in gguf/{small.gguf,pieces}; do
        goes_back "$fixture" 'scramble params/b.weight' 'mv params/a.bias params/moved' 'rm params/steps' 'echo 9 >meta/small.depth' \
            'cp .npy/a.weight.npy .npy/added.npy' 'setfattr -n user.cast -v float32 params/b.weight' 'echo text >meta/new'
    done
    for fixture in onnx/{net.onnx,external}; do
        goes_back "$fixture" 'scramble params/fc.weight' 'scramble params/steps' 'mv params/fc.weight params/moved' 'rm params/spare' \
            'cp .npy/steps.npy .npy/added.npy' 'setfattr -n user.cast -v float64 params/moved' 'echo text >meta/doc_string' \
            'echo 0.5 >program/blocks/0/ops/0001.LeakyRelu/attrs/alpha'
    done
    goes_back exported/net.pt2 'scramble params/turned'
}

@test "a shard that was emptied comes back, with its mode" {
    copy torch/shards
    chmod 640 ckpt/*
    before=$(sums ckpt)
    mount_on m ckpt
    grep -o '"[^"]*": "model-00003' ckpt/*.json | cut -d '"' -f 2 | (cd m/params && xargs rm)
    ckptfs commit m
    [[ ! -e ckpt/model-00003-of-00003.safetensors ]]
    after=$(sums ckpt)
    (umask 077 && ckptfs undo m)
    [[ $(sums ckpt) == "$before" ]]
    shows_checkpoint
    ckptfs redo m
    [[ $(sums ckpt) == "$after" ]]
}

# fifty_steps_go_back FIXTURE: runs goes_back on fifty random edits, or fifteen under the sanitizers
fifty_steps_go_back() {
    RANDOM=${SEED:-1}
    # shellcheck disable=SC2016
    pick='f=$(find params -type f | sort | awk -v n=$N "{ all[NR] = \$0 } END { print all[n % NR + 1] }")'
    # shellcheck disable=SC2016
    kinds=('scramble "$f"' 'mv "$f" params/moved$I' 'cp ".npy/${f#*/}.npy" .npy/added$I.npy' 'rm "$f"; cp ../half.npy .npy/half$I.npy'
        'scramble "$f"; mv "$f" "$f"$I')
    ckptfs cat "$FIXTURES/torch/state.pt" .npy/0.weight.npy >half.npy
    edits=()
    for i in $(seq "$([[ ${SANITIZED:-} ]] && echo 15 || echo 50)"); do edits+=("I=$i N=$RANDOM; $pick; ${kinds[RANDOM % 5]}"); done
    # shellcheck disable=SC2317 # it is run by goes_back
    shows_checkpoint() { cmp m/index.tsv <(ckptfs cat ckpt index.tsv); }
    goes_back "$1" "${edits[@]}"
}

# bats test_tags=large
@test "fifty random steps in one file are undone one by one, mounted and unmounted" {
    fifty_steps_go_back torch/training.pt
}

# bats test_tags=large
@test "fifty random steps in shards are undone one by one, mounted and unmounted" {
    fifty_steps_go_back torch/shards
}

@test "changes with no quiet second between them are one step" {
    copy torch/state.pt
    before=$(sums ckpt)
    mount_on m ckpt
    for f in m/params/*; do scramble "$f"; done
    mv m/params/0.bias m/params/moved
    rm m/params/1.bias
    sleep 2
    middle=$(sums ckpt)
    scramble m/params/moved
    [[ $(steps m) == 2 ]]
    ckptfs history --json m | tr -d ' \n' | grep -E '"step":2,[^}]*"changed":9,"added":0,"removed":1,"renamed":1,'
    ckptfs history ckpt | grep -E '^1  [-0-9]{10} [:0-9]{8}  changed params/moved  \([0-9]+ bytes kept\)$'
    ckptfs undo m
    [[ $(sums ckpt) == "$middle" ]]
    ckptfs undo m
    [[ $(sums ckpt) == "$before" ]]
}

@test "undo first commits what awaits its quiet second, and refuses while anything else is pending" {
    mount_net
    mv "$W" m/params/moved
    ckptfs undo m
    unchanged
    ckptfs redo m
    echo short >m/params/other
    refuses 1 "changes are pending" ckptfs undo m
    ckptfs revert m
    refuses 1 "has only 1 step that" ckptfs undo -n 2 m
    refuses 1 "is mounted for writing" ckptfs undo ckpt
    refuses 2 "not a number of steps" ckptfs undo -n 0 m
    exec 4<>m/params/moved
    refuses 1 "open for writing" ckptfs undo m
    exec 4>&-
    [[ -e m/params/moved ]]
    ckptfs undo m/params
    unchanged
}

@test "a new step drops those that could be redone" {
    mount_net
    cp new "$W"
    ckptfs undo m
    scramble "$W"
    refuses 1 "no step that can be redone" ckptfs redo m
    [[ $(steps m) == 1 && $(find "$CKPTFS_HISTORY" -name '*.step' | wc -l) == 1 ]]
}

@test "revert with nothing pending says so, and points to undo" {
    mount_net
    cp new "$W"
    refuses 0 "nothing is pending; 'ckptfs undo'" ckptfs revert m
    echo short >m/params/other
    run -0 ckptfs revert m
    [[ -z $output ]]
}

@test "CKPT@N is the checkpoint as it was, for every command that reads, and no copy is written" {
    copy torch/state.pt
    for i in 3 2 1; do
        cp ckpt $i.pt
        ckptfs edit ckpt -- sh -c "yes $i | head -c 48 >params/0.weight; mv params/1.bias* params/1.bias$i"
    done
    kept=$(sums "$CKPTFS_HISTORY")
    for i in 1 2 3; do
        (ulimit -f 0 && ckptfs diff ckpt@$i $i.pt && ckptfs check ckpt@$i >/dev/null && ckptfs cat ckpt@$i params/0.weight) |
            cmp - <(ckptfs cat $i.pt params/0.weight)
    done
    run -1 ckptfs diff ckpt@1 ckpt
    [[ ${#lines[@]} == 2 && $output == *"changed  0.weight "* && $output == *"1.bias2 -> 1.bias1"* ]]
    ckptfs diff ckpt@0 ckpt
    ckptfs convert ckpt@2 out.safetensors
    ckptfs diff out.safetensors 2.pt
    mount_on m ckpt@3
    mount_on other 3.pt
    diff -r m other
    refuses 1 "Read-only" cp other/params/0.bias m/params/1.weight
    [[ $(sums "$CKPTFS_HISTORY") == "$kept" ]]
    refuses 1 "has only 3 steps" ckptfs ls ckpt@4
    refuses 1 "earlier state" ckptfs undo ckpt@1
    refuses 1 "earlier state" ckptfs edit ckpt@1 -- true
    ckptfs edit ckpt@2 -o output=copy.pt -- true
    cmp copy.pt 2.pt
    cp 1.pt ckpt@3
    ckptfs diff ckpt@3 1.pt
}

@test "a mount of an earlier state never shows a later edit" {
    copy torch/state.pt
    ckptfs edit ckpt -- rm params/0.bias
    mount_on old ckpt@1
    mount_on m ckpt inplace
    scramble m/params/0.weight
    refuses 1 "Stale file handle" cat old/params/0.weight
}

@test "convert --force over a checkpoint is a step" {
    copy torch/state.pt a.pt
    ckptfs convert --force "$FIXTURES/paddle2/net" a.pt
    cp a.pt converted
    ckptfs diff a.pt@1 "$FIXTURES/torch/state.pt"
    ckptfs undo a.pt
    cmp a.pt "$FIXTURES/torch/state.pt"
    ckptfs redo a.pt
    cmp a.pt converted
}

@test "with output=, undo leads back to a copy of the input" {
    copy torch/shards
    mount_on m ckpt output=out/
    scramble m/params/0.weight
    rm m/params/3.*
    ckptfs undo m
    diff -r ckpt out
}

@test "a program that has the checkpoint open keeps its bytes, unless the mount has inplace" {
    mount_net
    exec 4<ckpt/model.pdiparams
    cp new "$W"
    cmp before - <&4
    grep "another program has 'model.pdiparams' open, so it was replaced" m/.ckptfs/log
    exec 4<&-
    inode=$(stat -c %i ckpt/model.pdiparams)
    scramble "$W"
    [[ $(stat -c %i ckpt/model.pdiparams) == "$inode" ]]
    ckptfs undo m
    unchanged
    ckptfs umount m
    mount_on m ckpt inplace
    exec 4<ckpt/model.pdiparams
    cp new "$W"
    cmp ckpt/model.pdiparams - <&4
}

# bats test_tags=large
@test "several rewrites of a large file in a row get one hint" {
    tensors_file ckpt 4 $((17 << 20))
    mount_on m ckpt atomic
    for i in 0 1 2 3; do mv m/params/t$i "m/params/$(printf 'x%.0s' {1..50})$i" && sync m; done
    [[ $(grep -c "'ckptfs edit' would" m/.ckptfs/log) == 1 ]]
    refuses 0 "'ckptfs edit' would" ckptfs umount m
    (($(du -sb "$CKPTFS_HISTORY" | cut -f 1) < 20000))
}
