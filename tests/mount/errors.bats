#!/usr/bin/env bats
# Bad input gets one line that names the cause.
load helpers

mounting() {
    mkdir -p m
    ckptfs "$1" m
}

# pickle NAME PERL: writes a pickle of protocol 2 with the opcodes that the expression gives
pickle() {
    perl -e "print qq(\\x80\\x02), $2, '.'" >"$1"
}

# Runs ckptfs under a cap on memory, except in a sanitized build, which reserves terabytes.
capped() {
    (
        [[ ${SANITIZED:-} ]] || ulimit -v 262144
        ckptfs "$@"
    )
}

@test "a file that is no checkpoint, a missing folder and an unknown option are each named" {
    refuses 2 "cannot open 'missing': No such file" mounting missing
    printf 'version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n' >pointer.safetensors
    refuses 2 "Git LFS pointer" mounting pointer.safetensors
    copy paddle2/net
    cp pointer.safetensors ckpt/model.pdiparams
    refuses 2 "Git LFS pointer" mounting ckpt
    echo hello >notes.pdiparams
    refuses 2 "not a checkpoint in any format" mounting notes.pdiparams
    : >empty.pt
    refuses 2 "is empty" mounting empty.pt
    gzip <"$FIXTURES/torch/state.pt" >a.pt
    refuses 2 "gzip" mounting a.pt
    refuses 2 "cannot mount on 'nowhere'" ckptfs "$FIXTURES/torch/state.pt" nowhere
    refuses 2 "-o nonsense" ckptfs -o ro,nonsense "$FIXTURES/torch/state.pt" m
}

@test "a truncated file says where it ends and what was expected" {
    copy paddle2/net
    truncate -s -5 ckpt/model.pdiparams
    size=$(stat -c %s ckpt/model.pdiparams)
    refuses 1 "'linear_1.w_0': it ends at byte $size, but float32 [3,2] was expected to take 24 bytes" mounting ckpt
    for name in torch/{state.pt,legacy.pt,state.safetensors,parameters.flat.bin} paddle3/protocol4.pdparams; do
        head -c 700 "$FIXTURES/$name" >short
        refuses 1 "cannot load 'short': " mounting short
        refuses 1 "it ends at byte 700" mounting short
    done
}

@test "a program that declares another number of parameters is refused" {
    copy paddle2/net
    cp "$FIXTURES/paddle2/loop/model.pdmodel" ckpt
    refuses 1 "it holds 8 records, but 'model.pdmodel' declares 4 parameters" mounting ckpt
}

@test "a missing /dev/fuse is named" {
    unshare -rm true || skip "no namespace can be made to hide /dev/fuse in"
    mkdir m
    # shellcheck disable=SC2016
    refuses 2 "there is no /dev/fuse" unshare -rm sh -c 'mount -t tmpfs tmpfs /dev && ckptfs "$0" m' "$FIXTURES/torch/state.pt"
}

@test "shards that are missing, lack a tensor, or lie outside the folder are refused" {
    copy torch/shards
    index=ckpt/model.safetensors.index.json
    cp $index index
    sed 's/"3.bias"/"9.bias"/' index >$index
    refuses 1 "'model-00003-of-00003.safetensors' holds '9.bias', which that shard lacks" mounting ckpt
    copy torch/state.safetensors outside
    for path in ../outside "$PWD/outside"; do
        sed "s|model-00003-of-00003.safetensors|$path|" index >$index
        refuses 1 "would lie outside the index's folder" mounting $index
    done
    sed '1i the index:' index >$index
    refuses 1 "bad JSON at byte 1" mounting ckpt
    sed '1s/^/\xef\xbb\xbf/; s/$/\r/' index >$index
    ckptfs ls ckpt
    rm ckpt/*00002-of*
    refuses 1 "the shard 'model-00002-of-00003.safetensors' is missing" mounting ckpt
}

@test "nothing in a pickle is run" {
    pickle a.pdparams '"}(X\x01\0\0\0acos\nsystem\nX\x09\0\0\0touch ran\x85RX\x01\0\0\0bc__builtin__\neval\nX\x10\0\0\0open(\"ran\", \"w\")\x85Ru"'
    mount_on m a.pdparams
    [[ $(cat m/meta/a) == 'os.system("touch ran")' && $(cat m/meta/b) == __builtin__.eval* && ! -e ran ]]
}

@test "a cycle is shown once and survives an edit" {
    pickle a.pdparams '"}q\0(X\x04\0\0\0selfh\0X\x01\0\0\0nK\x01u"'
    mount_on m a.pdparams
    [[ $(find m/meta -mindepth 1) == m/meta/n ]]
    echo 2 >m/meta/n
    [[ $(ckptfs cat a.pdparams meta/n) == 2 ]]
    grep -qaP 'selfh\x00' a.pdparams
}

@test "a memo that expands to billions of paths, and deep nesting, are refused" {
    # shellcheck disable=SC2016
    pickle paths.pdparams '"}q\0", map({ "0}(K\0h" . chr($_) . "K\1h" . chr($_) . "uq" . chr($_ + 1) } 0..60)'
    refuses 1 "past the limit" capped ls paths.pdparams
    # shellcheck disable=SC2016
    pickle lists.pdparams '"K\1q\0", map({ "0(" . ("h" . chr($_)) x 200 . "tq" . chr($_ + 1) } 0..7)'
    refuses 1 "past the limit" capped ls lists.pdparams
    pickle deep.pdparams '"]" x 100000, "a" x 99999'
    refuses 1 "deeper than the limit" capped ls deep.pdparams
    pickle marks.pdparams '"](" x 100000, "e" x 100000'
    refuses 1 "deeper than the limit" capped ls marks.pdparams
}

@test "input past a limit is refused in little memory" {
    safetensors_file huge '{"a":{"dtype":"F32","shape":[1073741824,1073741824],"data_offsets":[0,4]}}' 4
    refuses 1 "larger than the limit" capped ls huge
    perl -e 'print pack("Q<", 1 << 31), "{"' >header
    refuses 1 "larger than the limit" capped ls header
    perl -0777 -pe 's/(PK\x06\x06.{20}).{16}/$1 . pack("Q<Q<", 1 << 40, 1 << 40)/se' "$FIXTURES/torch/state.pt" >count
    refuses 1 "more than the limit" capped ls count
    perl -0777 -pe 's/K\x03K\x04\x86/K\x09K\x04\x86/' "$FIXTURES/torch/lone.pt" >view
    refuses 1 "does not fit in the 48 bytes of its storage" capped ls view
    perl -MIO::Compress::Zip=zip -e 'zip \("\x80\x02" . "N" x 2e8) => "bomb", Name => "a/data.pkl"'
    refuses 1 "inflates to more than the limit" capped ls bomb
}

@test "data that overlaps a file's own structure is refused, as a write to it would break the file" {
    # shellcheck disable=SC2016
    perl -0777 -pe 's/(PK\x01\x02.{16})(.{4}).{4}(.{18}lone\/.data\/serialization_id)/$1 . pack("VV", (200 + unpack "V", $2) x 2) . $3/se' \
        "$FIXTURES/torch/lone.pt" >zip
    refuses 1 "and the ZIP directory overlap" ckptfs ls zip
    flat=$FIXTURES/torch/parameters.flat.bin
    ckptfs cat "$flat" params/0.weight >weight
    # shellcheck disable=SC2016
    perl -0777 -pe 'BEGIN { open W, "weight"; $w = <W> } substr($_, index($_, $w) - 4, 4) = pack "V", length($w) + 16' "$flat" >overlapping
    refuses 1 "overlap at byte" ckptfs ls overlapping
}

@test "a constant whose two copies differ takes no write" {
    copy torch/frozen7.ptl
    ckptfs cat ckpt params/CONSTANTS.c0 >weight
    # shellcheck disable=SC2016
    perl -0777 -pi -e 'BEGIN { open W, "weight"; $w = <W> } substr($_, rindex($_, $w), 1) ^= "\1"' ckpt
    cp ckpt before
    mount_on m ckpt
    run ! dd if=/dev/zero of=m/params/CONSTANTS.c0 bs=32 count=1
    grep -q "two copies of it, and one is damaged" m/.ckptfs/log
    cmp ckpt before
}

@test "a mistyped command or option gets a hint" {
    refuses 2 "did you mean 'status'?" ckptfs stauts m
    refuses 2 "did you mean 'diff'?" ckptfs dif a b
    refuses 2 "did you mean '--stats'?" ckptfs ls --stast a
    refuses 2 "did you mean 'diff'?" ckptfs compare a b
    refuses 2 "did you mean 'ls'?" ckptfs LS a
    refuses 2 "did you mean '-o batch'?" ckptfs --batch a m
    for each in bacth:batch atomic=1:atomic output:output=PATH ouput=b:output=PATH read-only:ro RO:ro direct-io:direct_io; do
        refuses 2 "did you mean '${each#*:}'?" ckptfs -o "${each%:*}" a m
    done
    refuses 2 "usage: ckptfs cat CKPT PATH" ckptfs cat a
    refuses 2 "the checkpoint comes first" ckptfs . "$FIXTURES/torch/state.pt"
    refuses 2 "is not a ckptfs mount" ckptfs status .
    refuses 2 "did you mean 'params/3.bias'?" ckptfs cat "$FIXTURES/torch/state.pt" 3.bias
    [[ $(ckptfs --version) == "ckptfs "[0-9]* && $(ckptfs --help) == *"ckptfs umount [--discard] DIR"* ]]
}

@test "a model in a format that is not read is named, by its content" {
    padded() { { printf '%b' "$2"; head -c 64 /dev/zero; } >"$1"; }
    padded a 'tjgg\x03'
    padded b '\x89HDF\r\n\x1a\n'
    padded c '\x08\x01\x12\x07serving'
    padded d '\x1c\x00\x00\x00TFL3'
    mkdir tf
    { head -c 64 /dev/zero; printf '\x57\xfb\x80\x8b\x24\x75\x47\xdb'; } >tf/ckpt-1.index
    cp b model.weights.h5 && zip -q e.zip model.weights.h5
    for each in a:GGML b:HDF5 c:TensorFlow 'd:TensorFlow Lite' tf:TensorFlow tf/ckpt-1.index:TensorFlow e.zip:Keras; do
        refuses 2 "${each#*:} " ckptfs ls "${each%:*}"
    done
}

@test "a pickle of protocol 0 past its limit is refused at once" {
    printf '(dp0\nVweight\np1\nI1\nsVbias\nV' >ckpt
    truncate -s 2G ckpt
    refuses 1 "protocol 0 is larger than the limit" ckptfs ls ckpt
}

@test "with no program, a variable's file that is cut short is damage, an empty one is named, and a backup is no tensor" {
    copy paddle2/separate-bare
    ckptfs ls ckpt >whole
    cp ckpt/linear_1.w_0 ckpt/linear_1.w_0.BAK
    ckptfs ls ckpt | diff - whole
    for size in 30 24 16 4 1; do
        truncate -s "$size" ckpt/linear_1.w_0
        refuses 1 "linear_1.w_0" ckptfs convert ckpt out.pdparams
    done
    : >ckpt/linear_1.w_0
    refuses 0 "left out 1 empty file, such as 'linear_1.w_0'" ckptfs ls ckpt
}

@test "a stray variable's file opens alone, though the program has a longer name that starts so" {
    copy paddle2/separate
    cp ckpt/linear_1.w_0 ckpt/linear_1.w
    [[ $(ckptfs cat ckpt/linear_1.w index.tsv | tail -n +2 | cut -f 1) == tensor ]]
}

@test "records that are saved from a whole file with too few take no names unless all fit" {
    copy paddle2/net
    # The sixth record is not the one that the program declares, but the seventh is.
    (cd "$FIXTURES/paddle2/separate" && cat batch_norm1d_0.{b_0,w_0,w_1,w_2} linear_0.b_0 linear_0.b_0 linear_1.b_0) >ckpt/model.pdiparams
    refuses 1 "it holds 7 records" ckptfs ls ckpt
    run -1 ckptfs extract ckpt out
    [[ -e out/0005 && ! -e out/linear_0.w_0 ]]
}
