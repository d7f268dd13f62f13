#!/usr/bin/env bats
# ckptfs edit commits all of a command's changes, or none.
load helpers

prepare() {
    mkdir private
    export TMPDIR=$PWD/private
    tensors_file ckpt 100 8
    cp ckpt before
}

# The checkpoint is untouched, and nothing is left mounted.
left_alone() {
    cmp ckpt before
    run ! grep -F "$TMPDIR" /proc/mounts
    [[ -z $(ls -A private) && $(steps ckpt) == 0 ]]
}

# bats test_tags=large
@test "edit commits a hundred edits as one rewrite and one step" {
    prepare
    # shellcheck disable=SC2016
    run -0 strace -f -o trace -e trace=rename -P "$PWD/ckpt.ckptfs-new" -E ASAN_OPTIONS=detect_leaks=0 ckptfs edit ckpt -- sh -ec '
        for f in params/*; do printf 12345678 >$f; mv $f $f.moved; done; sleep 1.2; sync .; cmp "$OLDPWD/ckpt" "$OLDPWD/before"'
    [[ $output == *"committed one step that changed params/t0.moved and 99 more; renamed params/t0.moved and 99 more" ]]
    [[ $(grep -c 'rename(' trace) == 1 && $(steps ckpt) == 1 && $(ckptfs cat ckpt params/t99.moved) == 12345678 ]]
    ckptfs undo ckpt
    left_alone
}

@test "edit exits as a failing command does, and keeps its changes for restore" {
    prepare
    run -7 ckptfs edit ckpt -- sh -c 'printf 12345678 >params/t0; rm params/t1; exit 7'
    [[ $output == *"'ckptfs restore .' inside 'ckptfs edit'"* && ! -e ckpt.unsaved ]]
    left_alone
    run -127 ckptfs edit ckpt -- no-such-command
    left_alone
    ckptfs edit ckpt -- ckptfs restore .
    [[ $(ckptfs cat ckpt params/t0) == 12345678 && $(ckptfs cat ckpt index.tsv | wc -l) == 100 ]]
}

@test "edit commits nothing if a change is invalid or guarded" {
    prepare
    for command in 'printf 12345678 >params/t0; printf short >params/t1; true' 'rm params/*' 'rm params/t0; echo x >params/new'; do
        run -1 ckptfs edit ckpt -- sh -c "$command"
        [[ $output == *"nothing is committed"* && $output != *"it waits for 'ckptfs commit'"* ]]
        left_alone
    done
}

@test "edit commits nothing while a child of the command is still in the folder" {
    prepare
    for child in 'sleep 20' 'exec 4>>params/t1; cd /; sleep 20'; do
        code=0
        ckptfs edit ckpt -- sh -c "printf 12345678 >params/t0; ($child) 3>&- & echo \$! >$PWD/child" 2>said || code=$?
        pkill -P "$(cat child)" || kill "$(cat child)"
        grep "still at work" said
        ((code == 1))
        left_alone
    done
}

@test "Ctrl-C, or the end of edit itself, commits nothing" {
    prepare
    echo "printf 12345678 >params/t0; trap 'exit 0' INT TERM; echo \$PPID >$PWD/pid; for i in \$(seq 200); do sleep 0.1; done" >slow
    # shellcheck disable=SC2016
    run -130 bash -c '(until [ -s pid ]; do sleep 0.05; done; printf "\3"; sleep 1) |
        perl -e "\$SIG{INT} = q(DEFAULT); exec @ARGV" script -qec "exec ckptfs edit ckpt -- sh $PWD/slow" /dev/null'
    [[ $output == *interrupted* ]]
    left_alone
    for signal in TERM KILL; do
        rm pid
        ckptfs edit ckpt -- sh "$PWD/slow" 3>&- &
        eventually test -s pid
        command=$(pgrep -P $! -x sh)
        kill -$signal $!
        wait $! || true
        kill "$command" || true
        eventually ckptfs edit ckpt -- true
        rmdir private/* || true
        left_alone
    done
}

@test "edit refuses commit, undo and umount inside, and a second writer" {
    prepare
    ckptfs edit ckpt -- sh -ec "printf 12345678 >params/t0
        for word in commit undo umount; do ckptfs \$word . && exit 1; done
        ckptfs edit $PWD/ckpt -- true && exit 1
        cmp $PWD/ckpt $PWD/before"
    [[ $(ckptfs cat ckpt params/t0) == 12345678 ]]
}

@test "after a shell, edit shows the changes and asks" {
    prepare
    printf '#!/bin/sh\nrm params/t0; exit 5\n' >shell
    chmod +x shell
    export SHELL=$PWD/shell
    for answer in n ''; do
        run -1 ckptfs edit ckpt <<<"$answer"
        [[ $output == *params/t0*"[y/N]"* ]]
        left_alone
    done
    ckptfs edit ckpt <<<$'Yes\r'
    [[ $(ckptfs cat ckpt index.tsv | wc -l) == 100 ]]
}

@test "edit does not offer to bring back changes when it has kept none" {
    tensors_file ckpt 2 100
    run -1 ckptfs edit ckpt -- false
    [[ $output != *restore* ]]
    run -1 ckptfs edit ckpt -o output=copy -- sh -c 'rm params/t0; false'
    [[ $output == *"with the same -o output="* ]]
    ckptfs edit ckpt -o output=copy -- ckptfs restore .
    [[ $(ckptfs cat copy index.tsv | cut -f 1 | xargs) == "path t1" ]]
}

@test "edit says why the mount refused a command" {
    copy torch/module.pt
    run -1 ckptfs edit ckpt -- mv params/0.bias params/other
    [[ $output == *"ckptfs: params/other: cannot rename"* ]]
}
