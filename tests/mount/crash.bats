#!/usr/bin/env bats
# Killed daemons and writers, and what earlier releases left behind. $ROUNDS makes the first longer.
load helpers

# Fills each tensor in turn with one number, and notes the number once its close has succeeded.
writer() {
    # shellcheck disable=SC2016
    perl -e '$| = 1; for ($n = shift;; $n++) {
        open F, ">", "m/params/t" . $n % 4 and print F pack("V", $n) x 50000 and close F or exit;
        print "$n\n" }' "$1"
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
        eventually test -s acknowledged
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
}

@test "a killed writer leaves the old tensor" {
    copy torch/wide.safetensors
    mount_on m ckpt
    head -c 200000 /dev/urandom >t0
    tar -cf new.tar t0
    mkfifo pipe
    for each in "t0:cp pipe m/params/t0" "new.tar:tar -xf pipe -C m/params"; do
        ${each#*:} &
        exec 7>pipe
        head -c 150000 "${each%%:*}" >&7
        eventually grep -q t0 m/.ckptfs/status
        kill -9 "$!"
        wait "$!" || true
        exec 7>&-
        run -1 ckptfs commit m
        cmp ckpt "$FIXTURES/torch/wide.safetensors"
        ckptfs revert m
    done
}

@test "a journal of version 1 is seen through, and then finished" {
    cp "$ROOT"/tests/kept/journal-1/* .
    [[ $(ckptfs cat a.safetensors params/w) == "new bytes, all!!" ]]
    cmp a.safetensors "$ROOT/tests/kept/journal-1/a.safetensors"
    run -0 mount_on m a.safetensors
    [[ $output == *"finished a commit"* && $(tail -c 16 a.safetensors) == "new bytes, all!!" ]]
    [[ ! -e a.safetensors.ckptfs-journal ]]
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
