#!/usr/bin/env bats
# Commands that remove everything wait for the user's word, and can be undone after it.
load helpers

# on_terminal COMMAND: runs it as if it were typed at a terminal
on_terminal() {
    script -qec "$1" /dev/null </dev/null
}

# has_unsaved CKPT: a finished folder of unsaved edits lies beside the checkpoint or in it
has_unsaved() {
    [[ $(find "$1"* -path '*.unsaved/manifest.json') ]]
}

# is_guarded FIXTURE: each way of wiping a folder leaves its files as they were
is_guarded() {
    local wipe before round=0
    git init -q .
    mkdir empty
    for wipe in 'rm -rf m' 'git clean -qfdx -- m' 'find m -delete' 'rsync -a --delete empty/ m/'; do
        copy "$1" "ckpt$((++round))"
        before=$(sums ckpt$round)
        mount_on "$round/m" ckpt$round
        ln -s ../empty $round/empty
        (cd $round && eval "$wipe") || true
        [[ $(find $round/m/params -type f | wc -l) -lt $(ckptfs cat ckpt$round index.tsv | tail -n +2 | wc -l) ]]
    done
    sleep 1.5
    for round in 1 2 3 4; do
        diff -r "$FIXTURES/$1" ckpt$round
        run -1 ckptfs status $round/m
    done
    ckptfs revert 1/m
    ckptfs umount 1/m
    fusermount3 -u 2/m
    eventually has_unsaved ckpt2
    run -1 on_terminal "ckptfs umount 3/m"
    ckptfs umount --discard 3/m
    for round in 1 2 3; do diff -r -x '*.unsaved' "$FIXTURES/$1" ckpt$round; done
    # The user insists. What a program still uses stays pending even so.
    ckptfs commit 4/m || [[ -d 4/m/program ]]
    ckptfs umount --discard 4/m
    [[ $(steps ckpt4) == 0 ]] || ckptfs undo ckpt4
    [[ $(sums ckpt4) == "$before" ]]
}

@test "wiping the mount of one file leaves it as it was" {
    is_guarded torch/state.safetensors
}

@test "wiping the mount of a training checkpoint with lists leaves it as it was" {
    is_guarded torch/nested.pt
}

@test "wiping the mount of shards leaves them as they were" {
    is_guarded torch/shards
}

@test "wiping the mount of an export leaves it as it was" {
    is_guarded paddle2/net
}

@test "commit, sync and a script's umount each confirm an emptying, and undo brings all back" {
    for word in 'ckptfs commit m' 'sync m' 'ckptfs umount m'; do
        copy torch/shards
        mount_on m ckpt
        rm m/params/*
        run -1 on_terminal "ckptfs umount m"
        [[ $output == *"'ckptfs commit' empties"*"'ckptfs revert'"* ]]
        $word </dev/null 2>said
        [[ $(ckptfs cat ckpt index.tsv | wc -l) == 1 && -z $(find ckpt -name '*.safetensors') ]]
        ! mountpoint -q m || ckptfs umount m
        ckptfs undo ckpt
        diff -r ckpt "$FIXTURES/torch/shards"
        rm -r ckpt
    done
}

@test "a tensor that is left, or a new one, lets removals commit" {
    copy torch/state.pt
    mount_on m ckpt
    cp m/.npy/0.weight.npy .
    rm m/params/*
    cp 0.weight.npy m/.npy/new.npy
    eventually ckptfs status m
    [[ $(ckptfs cat ckpt index.tsv | cut -f 1 | xargs) == "path new" ]]
}

@test "files that are emptied and that the history cannot hold are kept beside the checkpoint" {
    tensors_file a 3 100000
    copy torch/shards
    for each in a ckpt; do
        cp -r $each before-$each
        mount_on m $each history_size=1K
        rm m/params/*
        refuses 0 "they are kept in" ckptfs umount m </dev/null
        ckptfs undo $each
        diff -r $each before-$each
    done
    [[ -z $(find . -name '*.unsaved*') ]]
    mount_on m a nohistory
    rm m/params/*
    refuses 0 "they are kept in" ckptfs umount m </dev/null
    cmp a.unsaved/a before-a
}

@test "the step that emptied a checkpoint is not evicted for another's, nor for a second such step" {
    for name in a b other; do tensors_file $name 2 20000; done
    cp a before
    for name in a b; do
        mount_on m $name history_size=70K
        rm m/params/*
        ckptfs umount m </dev/null 2>said
    done
    [[ ! -e a.unsaved && -e b.unsaved/b ]]
    mount_on m other history_size=70K
    for _ in 1 2 3; do
        scramble m/params/t0
        ckptfs commit m
    done
    for name in a b; do
        ckptfs undo $name
        cmp $name before
    done
}
