#!/usr/bin/env bats
# Killed daemons and writers, and what earlier releases left behind.
# $ROUNDS makes the first test longer.
load helpers

# Fills each tensor in turn with one number, and notes the number once its close has succeeded.
writer() {
    # shellcheck disable=SC2016
    perl -e '$| = 1; for ($n = shift;; $n++) {
        open F, ">", "m/params/t" . $n % 4 and print F pack("V", $n) x 50000 and close F or exit;
        print "$n\n" }' "$1"
}

five_acknowledged() {
    [[ -f acknowledged && $(wc -l <acknowledged) -ge 5 ]]
}

# The one number that fills a tensor of the checkpoint.
number_in() {
    # shellcheck disable=SC2016
    ckptfs cat ckpt "params/$1" | perl -0777 -ne '$n = unpack "V"; $_ eq pack("V", $n) x 50000 or die; print $n'
}

@test "kill -9 during writes loses no acknowledged edit and mixes none" {
    copy torch/wide.safetensors
    mount_on m ckpt
    for n in 0 1 2 3; do perl -e "print pack('V', $n) x 50000" >"m/params/t$n"; done
    ckptfs umount m
    next=4
    for ((round = 0; round < ${ROUNDS:-20}; round++)); do
        mount_on m ckpt "$( ((round % 2)) && echo atomic)"
        pid=$(daemon_of m)
        rm -f acknowledged
        writer "$next" >acknowledged 2>/dev/null &
        eventually five_acknowledged
        sleep "0.0$((round % 6))$((round * 7 % 10))"
        kill -9 "$pid"
        wait "$!"
        run -1 ckptfs umount m
        last=$(tail -n 1 acknowledged)
        for n in $((last - 2)) $((last - 1)) "$last"; do [[ $(number_in "t$((n % 4))") == "$n" ]]; done
        next=$(number_in "t$(((last + 1) % 4))")
        ((next == last + 1 || next == last - 3))
        next=$((last + 1))
        flock ckpt true
    done
    echo "# $((next - 4)) edits were acknowledged" >&3
    ((next - 4 >= 5 * round))
}

@test "mv, rsync, cp and tar, killed at each of their writes, leave the old tensor or the new" {
    copy torch/wide.safetensors
    ckptfs cat ckpt params/t0 >old
    head -c 200000 /dev/urandom >new
    mount_on m ckpt
    for command in "mv t0 m/params" "rsync -c t0 m/params" "cp t0 m/params" "tar -xf new.tar -C m/params"; do
        outcomes=
        for ((at = 1, code = 1; code; at++)); do
            cp new t0
            tar -cf new.tar t0
            code=0
            # shellcheck disable=SC2086
            strace -f -o trace -e trace=write -e "inject=write:signal=KILL:when=$at" $command || code=$?
            sync m
            if holds ckpt t0 new; then outcomes+=n; else holds ckpt t0 old && outcomes+=o; fi
            ((${#outcomes} == at))
            ckptfs revert m
            cp old m/params/t0
        done
        [[ $outcomes == o*n ]]
    done
}

@test "a journal of version 1 shows in reads, and a mount then finishes it" {
    cp "$ROOT"/tests/kept/journal-1/* .
    [[ $(ckptfs cat a.safetensors params/w) == "new bytes, all!!" ]]
    cmp a.safetensors "$ROOT/tests/kept/journal-1/a.safetensors"
    run -0 mount_on m a.safetensors
    [[ $output == *"finished a commit"* && $(tail -c 16 a.safetensors) == "new bytes, all!!" ]]
    [[ ! -e a.safetensors.ckptfs-journal ]]
}

@test "a journal of version 2, whose file has half of its new bytes, shows in reads, and a mount then finishes it" {
    cp "$ROOT"/tests/kept/journal-2/* .
    [[ $(ckptfs cat a.safetensors params/new) == "an added tensor!" ]]
    cmp a.safetensors "$ROOT/tests/kept/journal-2/a.safetensors"
    run -0 mount_on m a.safetensors
    [[ $output == *"finished a commit"* && $(tail -c 26 a.safetensors) == "old bytes!an added tensor!" ]]
    [[ ! -e a.safetensors.ckptfs-journal && $(cat m/params/new) == "an added tensor!" ]]
}

@test "a journal beside another checkpoint of its name and size is never applied" {
    cp "$ROOT"/tests/kept/journal-1/* .
    perl -0777 -pi -e 'substr($_, -16) = "a stranger, this"' a.safetensors
    mount_on m a.safetensors
    [[ $(cat m/params/w) == "a stranger, this" && -f a.safetensors.ckptfs-journal.unused ]]
}

@test "unsaved edits of version 1 are restored" {
    cp -r "$ROOT"/tests/kept/unsaved-1/* .
    mount_on m a.pt
    ckptfs restore m
    ckptfs umount m
    [[ $(ckptfs cat a.pt index.tsv | tail -n +2 | tr '\t\n' ' ;') == "d/moved uint8 4 4;half float16 2 4;new uint8 2,2 4;part uint8 4 4;tie uint8 4 4;" ]]
    [[ $(ckptfs cat a.pt params/part) == aXcd && $(ckptfs cat a.pt params/tie) == aXcd ]]
    [[ $(ckptfs cat a.pt params/new) == wxyz && $(ckptfs cat a.pt meta/epoch) == 2 ]]
}
