#!/usr/bin/env bats
# The folder of histories: where it is, what bounds it, and what is never applied from it.
load helpers

# change CKPT [OPTIONS]: commits one step, which overwrites all of t0
change() {
    # shellcheck disable=SC2016
    ckptfs edit "$1" -o "${2:-}" -- sh -c 'head -c $(stat -c %s params/t0) /dev/urandom >params/t0'
}

# commits_without_undo CAUSE [OPTIONS]: an edit of ckpt is committed, and the user is told
commits_without_undo() {
    mount_on m ckpt "${2:-}"
    scramble m/params/t0
    holds ckpt t0 random
    grep "cannot be undone: .*$1" m/.ckptfs/log
    ckptfs status m | grep "cannot be undone: .*$1"
    refuses 1 "no step that can be undone" ckptfs undo m
    refuses 0 "cannot be undone" ckptfs umount m
}

@test "a history is its owner's alone, in the folder that the environment or an option names" {
    mkdir alone
    tensors_file alone/ckpt 2 100
    CKPTFS_HISTORY='' XDG_STATE_HOME='' HOME=$PWD/home change alone/ckpt
    CKPTFS_HISTORY='' XDG_STATE_HOME=$PWD/state HOME=$PWD/home change alone/ckpt
    change alone/ckpt history=chosen
    for place in home/.local/state/ckptfs state/ckptfs chosen; do
        [[ $(find $place -name '*.step' | wc -l) == 1 && -z $(find $place -perm /077) ]]
    done
    [[ $(ls -A alone) == ckpt && ! -e $CKPTFS_HISTORY ]]
    ckptfs undo -o history=chosen alone/ckpt
}

@test "a tilde that no shell expanded still means the home folder" {
    tensors_file ckpt 2 100
    HOME=$PWD/home change ckpt 'atomic,history=~/kept,output=~/copy'
    [[ ! -e '~' && $(find home/kept -name '*.step' | wc -l) == 1 ]]
    run -1 cmp -s ckpt home/copy
}

@test "with no HOME, an edit commits and says that there is no undo" {
    tensors_file ckpt 2 100
    unset HOME XDG_STATE_HOME CKPTFS_HISTORY
    commits_without_undo HOME
}

@test "with a read-only history folder, an edit commits and says that there is no undo" {
    tensors_file ckpt 2 100
    mkdir -m 500 "$CKPTFS_HISTORY"
    commits_without_undo "not writable"
}

@test "with a full history folder, an edit commits and says that there is no undo" {
    tensors_file ckpt 2 200000
    mkdir small
    mount -t tmpfs -o size=64k tmpfs small || skip "this user cannot mount a tmpfs"
    commits_without_undo "No space" history=small,history_size=1G
    [[ -z $(find small -name '*.step') ]]
}

@test "a step past the budget commits, ends its checkpoint's older steps, and evicts no other's" {
    tensors_file ckpt 2 100000
    tensors_file other 2 100
    change other
    ckptfs edit ckpt -- mv params/t1 params/moved
    commits_without_undo "the history may take 51200" history_size=50K
    [[ $(steps ckpt) == 0 && $(steps other) == 1 ]]
}

@test "a step that outgrows the budget midway is not kept in part" {
    tensors_file ckpt 3 30000
    mount_on m ckpt history_size=70k
    for f in m/params/*; do scramble "$f"; done
    refuses 1 "no step that can be undone" ckptfs undo m
    scramble m/params/t0
    [[ $(steps m) == 1 ]]
}

@test "nohistory keeps nothing, says nothing, and ends the older steps" {
    tensors_file ckpt 2 100
    change ckpt
    mount_on m ckpt nohistory
    scramble m/params/t0
    refuses 1 "keeps no history" ckptfs undo m
    run -0 ckptfs umount m
    [[ -z $output ]]
    refuses 1 "no longer applies" ckptfs undo ckpt
}

@test "two mounts share the budget, and the oldest steps go first" {
    for name in a b; do
        tensors_file $name 2 10000
        mount_on m$name $name history_size=100K
        for i in {1..20}; do
            cp $name "$name$i"
            head -c 10000 /dev/urandom >m$name/params/t0
            ckptfs commit m$name
            # This wait keeps the two loops in step.
            until [[ -e a$i && -e b$i ]]; do sleep 0.01; done
        done 3>&- &
        loops+=($!)
    done
    for loop in "${loops[@]}"; do wait "$loop"; done
    (($(cat "$CKPTFS_HISTORY"/*/*.step | wc -c) <= 102400 && $(steps a) + $(steps b) >= 8))
    for name in a b; do
        n=$(steps $name)
        ckptfs undo -n "$n" m$name
        cmp $name $name$((21 - n))
    done
}

@test "a step that is over thirty days old is gone" {
    tensors_file ckpt 2 100
    tensors_file other 2 100
    change ckpt
    touch -d '31 days ago' "$CKPTFS_HISTORY"/*/*
    [[ $(steps ckpt) == 0 ]]
    change other
    [[ $(find "$CKPTFS_HISTORY" -mindepth 1 -type d | wc -l) == 1 ]]
}

@test "an undo that could not be redone needs --force" {
    tensors_file ckpt 2 100000
    cp ckpt before
    ckptfs edit ckpt -- mv params/t1 params/moved
    ckptfs edit ckpt -- cp .npy/t0.npy .npy/added.npy
    cp ckpt after
    refuses 1 "give --force" ckptfs undo -o history_size=1K ckpt
    cmp ckpt after
    ckptfs undo --force -o history_size=1K ckpt
    refuses 1 "no step that can be redone" ckptfs redo ckpt
    ckptfs undo ckpt
    cmp ckpt before
}

@test "a history no longer applies once another program has changed the checkpoint" {
    for tampering in 'printf x | dd of=ckpt bs=1 seek=5000 conv=notrunc; touch -r was ckpt' 'cp -p was new; mv new ckpt'; do
        tensors_file ckpt 2 100000
        change ckpt
        cp -p ckpt was
        eval "$tampering"
        before=$(sums ckpt)
        refuses 1 "changed by another program" ckptfs undo ckpt
        refuses 1 "changed by another program" ckptfs ls ckpt@1
        [[ $(sums ckpt) == "$before" ]]
        change ckpt
        [[ $(steps ckpt) == 1 ]]
    done
}

@test "a commit that was cut off within the clock tick of the one before is undone first" {
    tensors_file ckpt 2 100000
    cp ckpt oldest
    change ckpt
    cp "$CKPTFS_HISTORY"/*/present .
    cp -p ckpt older
    ckptfs edit ckpt -- sh -c 'printf x | dd of=params/t1 bs=1 seek=50001 conv=notrunc'
    cp present "$CKPTFS_HISTORY"/*/
    # A ctime cannot be set back, but ckptfs accepts a changed one if the file has a new link.
    touch -r older ckpt && ln ckpt link
    ckptfs undo ckpt
    cmp ckpt older
    ckptfs undo ckpt
    cmp ckpt oldest
}

@test "a history that is damaged, cut short, another's or a later version's is never applied" {
    tensors_file other 2 100
    change other history=theirs
    # shellcheck disable=SC2016
    for harm in 'truncate -s -1 $f' 'truncate -s 30 $f' 'truncate -s 0 $f' 'flip $f 21' 'flip $f -1' 'flip $f 90' \
        'cp theirs/*/*${f: -4} $f' 'flip $f 17'; do
        for file in '*.step' present; do
            tensors_file ckpt 2 100
            change ckpt
            f=$(find "$CKPTFS_HISTORY" -name "$file") before=$(sums ckpt)
            flip() { perl -0777 -pi -e "substr(\$_, $2, 1) ^= qq(\\1)" "$1"; }
            eval "$harm"
            case "$harm $file" in
            *17*) cause="a later ckptfs" ;;
            *theirs*present) cause="no step" ;;
            *) cause="cannot use the history" ;;
            esac
            refuses 1 "$cause" ckptfs undo ckpt
            refuses 1 "$cause" ckptfs cat ckpt@1 params/t0
            [[ $(sums ckpt) == "$before" ]]
            ckptfs history --clear ckpt
        done
    done
}

@test "a history of version 1 is listed, read as CKPT@N, undone and redone" {
    kept=$ROOT/tests/kept/history-1
    mkdir ckpt
    # A history's folder is named for its checkpoint's path, so a step is made here to create it.
    cp "$kept"/oldest/* ckpt
    ckptfs edit ckpt -- rm params/a
    rm ckpt/* "$CKPTFS_HISTORY"/*/*
    cp "$kept"/history/* "$CKPTFS_HISTORY"/*/
    cp "$kept"/now/* ckpt
    # The files get the times that the history has, and a new link to account for their ctimes.
    while read -r name time; do touch -d "@$time" "ckpt/$name" && ln "ckpt/$name" "$name"; done <"$kept/times"
    diff <(TZ=UTC ckptfs history ckpt) "$kept/listing"
    ckptfs diff ckpt@2 "$kept/oldest"
    ckptfs redo ckpt
    diff -r ckpt "$kept/newest"
    ckptfs undo -n 3 ckpt
    diff -r ckpt "$kept/oldest"
}

@test "several steps are undone together only if all of them could be redone" {
    tensors_file ckpt 2 30000
    for _ in 1 2 3 4; do change ckpt; done
    cp ckpt newest
    refuses 1 "give --force" ckptfs undo -n 4 -o history_size=100K ckpt
    mount_on m ckpt history_size=100K
    refuses 1 "give --force" ckptfs undo -n 4 m
    cmp ckpt newest
    ckptfs undo -n 2 m
    ckptfs redo -n 2 m
    cmp ckpt newest
}

@test "an undo does not evict the steps that could be redone, and a forced one takes every step" {
    tensors_file ckpt 2 30000
    cp ckpt oldest
    for _ in 1 2 3 4; do change ckpt; done
    cp ckpt newest
    ckptfs undo -n 3 ckpt
    refuses 1 "give --force" ckptfs undo -o history_size=100K ckpt
    ckptfs redo -n 3 ckpt
    cmp ckpt newest
    ckptfs undo -n 4 --force -o history_size=40K ckpt
    cmp ckpt oldest
}

@test "a mount is refused if it would hide its own history or temporary files" {
    tensors_file ckpt 2 100
    mkdir -p m/tmp
    refuses 2 "the history folder is inside it" ckptfs -o history=m/history ckpt m
    refuses 2 "the history folder is inside it" ckptfs -o history=m ckpt m
    TMPDIR=m/tmp refuses 2 "TMPDIR, is inside it" ckptfs ckpt m
}

@test "convert does not replace a mounted checkpoint, and is a step of the shards that it changes" {
    copy torch/shards
    shards=(ckpt/*.safetensors)
    mount_on m ckpt
    scramble "$(find m/params -type f | head -n 1)"
    refuses 1 "mounted for writing" ckptfs convert --force --dtype float16 "$FIXTURES/torch/state.pt" "${shards[0]}"
    ckptfs umount m
    cp "${shards[0]}" one.safetensors
    ckptfs convert --force --dtype float16 one.safetensors "${shards[0]}"
    [[ $(steps ckpt) == 2 ]]
    ckptfs undo -n 2 ckpt
    diff -r ckpt "$FIXTURES/torch/shards"
}

@test "Ctrl-C during an undo lets its step finish, and leaves nothing beside the checkpoint" {
    mkdir alone
    tensors_file alone/ckpt 2 100
    cp alone/ckpt before
    ckptfs edit alone/ckpt -- mv params/t0 params/a-much-longer-name
    run strace -o trace -e inject=fsync,fdatasync:signal=TERM:when=3 ckptfs undo alone/ckpt
    grep -q 'killed by SIGTERM' trace
    [[ $(ls -A alone) == ckpt ]]
    cmp alone/ckpt before
}
