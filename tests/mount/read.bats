#!/usr/bin/env bats
# What a mount shows, and the ways of naming a checkpoint.
load helpers

@test "the root lists each tensor once, and hides the views" {
    mount_net
    [[ $(ls -A m) == $'index.tsv\nmeta\nparams\nprogram' ]]
    [[ -f m/.npy/linear_0.w_0.npy && -f m/.text/linear_0.w_0 && -f m/.stats/linear_0.w_0 ]]
    [[ $(ls m/.ckptfs) == $'control\nlog\nstatus' ]]
    [[ $(head -n 1 m/index.tsv) == $'path\tdtype\tshape\tbytes' ]]
    grep -qx $'linear_0.w_0\tfloat32\t4,3\t48' m/index.tsv
    [[ $(getfattr --only-values -n user.shape "$W") == 4,3 ]]
    [[ $(getfattr --only-values -n user.dtype "$W") == float32 ]]
    [[ $(cat m/program/blocks/0/ops/0001.matmul_v2/inputs/Y) == linear_0.w_0 ]]
    [[ $(cat m/program/blocks/0/vars/x/shape) == -1,4 ]]
}

@test "sizes and block counts are true, and inode numbers last from mount to mount" {
    mount_net
    while read -r size blocks path; do
        [[ $size == $(wc -c < <(cat "$path")) && $blocks == $(((size + 511) / 512)) ]]
    done < <(find m m/.npy m/.text -type f -printf '%s %b %p\n' | awk 'NR % 9 == 1 || !/blocks/')
    find m -printf '%i %p\n' >first
    [[ -z $(cut -d ' ' -f 1 first | sort | uniq -d) ]]
    [[ $(stat -c %Y "$W") == $(stat -c %Y ckpt/* | sort -n | tail -n 1) ]]
    (($(stat -f -c %b m) > $(stat -f -c %f m)))
    ckptfs umount m
    mount_on m ckpt
    find m -printf '%i %p\n' | cmp - first
}

@test "diff -r of two mounts is empty, and after an edit names that tensor alone" {
    mount_net
    mount_on other "$FIXTURES/paddle2/net" ro
    diff -r m other
    cp new "$W"
    run -1 diff -rq m other
    [[ $output == "Files $W and other/params/linear_0.w_0 differ" ]]
}

@test "a model is named by either file, its prefix or its folder" {
    copy paddle2/net
    ckptfs ls ckpt >wanted
    for name in ckpt/ ckpt/model ckpt/model.{pdmodel,pdiparams,pdiparams.info}; do
        ckptfs ls "$name" | cmp - wanted
    done
    mv ckpt/model.pdmodel ckpt/model.PDMODEL
    mv ckpt/model.pdiparams ckpt/model.bin
    rm ckpt/*.info
    ckptfs ls ckpt | cmp - wanted
}

@test "parameters alone have numbers, program= names them, and a program mounts alone" {
    cp "$FIXTURES"/paddle2/net/model.pdiparams weights
    cp "$FIXTURES"/paddle2/net/model.pdmodel graph
    mount_on a weights ro
    [[ $(echo a/params/*) == "$(echo a/params/000{0..7})" && ! -e a/program ]]
    mount_on b weights program=graph
    cmp a/params/0005 b/params/linear_0.w_0
    mount_on c graph
    [[ -z $(ls c/params) && $(cat c/program/feeds) == x ]]
}

@test "strays beside a model are ignored, and several models are listed" {
    copy paddle2/net
    printf '\0\5\26\7' >ckpt/._model.pdiparams
    echo '{"a": 1}' >ckpt/config.json
    cp ckpt/model.pdiparams ckpt/model.pdiparams.bak
    touch ckpt/README.md
    ckptfs ls ckpt | grep -q linear_0.w_0
    copy paddle2/net.pdparams ckpt/latest.pth
    refuses 2 "2 checkpoints; name one: latest.pth, model.pdiparams" ckptfs ls ckpt
    ckptfs ls ckpt/latest.pth | grep -q head.bias
}

@test "two programs for one file must be told apart, and then its names are fixed" {
    copy paddle2/net
    cp "$FIXTURES/paddle3/net/model.json" ckpt
    refuses 2 "name the one to use" ckptfs ls ckpt
    mount_on m ckpt/model.json
    run ! mv m/params/linear_0.w_0 m/params/a
}

@test "the index, any shard or the folder is the whole model" {
    ckptfs ls "$FIXTURES/torch/state.safetensors" >wanted
    for name in "$FIXTURES"/torch/shards{,/*} "$FIXTURES"/torch/shards-torch{,/*}; do
        ckptfs ls "$name" | cmp - wanted
    done
}

@test "odd names are encoded, none is left out, and they stay text everywhere" {
    copy torch/names.safetensors
    mount_on m ckpt
    [[ $(find m/params -type f | wc -l) == 14 && $(wc -l <m/index.tsv) == 15 ]]
    for name in '..%2Fup' 'a%2Fb' 'q"uote' 'tab%09' 'new%0Aline' '%1B[31mred' % %2E 50%25 猫 nul%00{a,b}; do
        [[ -f m/params/$name ]]
    done
    [[ $(getfattr --only-values -n user.name m/params/a%2Fb) == a/b ]]
    mv m/params/tab%09 m/params/x%2Fy
    run ! mv m/params/猫 m/params/100%
    ckptfs umount m
    grep -qa '"x/y"' ckpt
    mkdir in
    ckptfs extract ckpt in/out
    [[ $(ls in) == out && $(find in/out -mindepth 1 | wc -l) == 14 ]]
    [[ $(ckptfs ls --json ckpt | jq '.tensors | length') == 14 ]]
    { ckptfs diff ckpt "$FIXTURES/torch/state.pt" || ckptfs ls --stats ckpt; } >said
    run -1 grep -P '[\x00-\x1f]' said
}

@test "each corpus file matches its table through a mount" {
    [[ -d $CORPUS ]] || skip "the corpus is not here"
    for table in "$CORPUS"/*/*.expected.tsv; do
        echo "$table"
        mount_on m "${table%.expected.tsv}" ro
        tail -n +2 m/index.tsv | cut -f 1-3 >layouts
        (cd m/params && cut -f 1 ../../layouts | xargs -r -d '\n' sha256sum | cut -c 1-64) >sums
        paste layouts sums | cmp - <(LC_ALL=C sort "$table")
        ckptfs umount m
    done
}

@test "the corpus's programs mount with their sub-blocks, and its files that are no checkpoints are named" {
    [[ -d $CORPUS ]] || skip "the corpus is not here"
    for each in pd-slanet-while:2 pir-ifelse:3 pir-ocr-v5-det:1; do
        mount_on m "$CORPUS/${each%:*}-progonly" ro
        [[ $(find m/program/blocks -mindepth 1 -maxdepth 1 | wc -l) == "${each#*:}" ]]
        [[ $(grep -c '^  ' m/program/listing.txt) == $(find m/program/blocks/*/ops -mindepth 1 -maxdepth 1 | wc -l) ]]
        ckptfs umount m
    done
    refuses 2 "Git LFS pointer" ckptfs ls "$CORPUS/lfs-pointer-pdiparams"
    refuses 2 "PAX header" ckptfs ls "$CORPUS/pax-header-pdiparams"
}

@test "the corpus's oldest layouts take a write, and their own bytes change nothing" {
    [[ -d $CORPUS ]] || skip "the corpus is not here"
    for table in "$CORPUS"/{fluid,pdparams,pdtensor,pt-lpips}-*/*.expected.tsv; do
        [[ -s $table ]] || continue
        echo "$table"
        cp -r --no-preserve=mode "${table%/*}" copy
        file=copy/$(basename "$table" .expected.tsv)
        name=$(tail -n 1 "$table" | cut -f 1)
        mount_on m "$file"
        cp "m/params/$name" own
        cp own "m/params/$name"
        diff -r copy "${table%/*}"
        head -c "$(stat -c %s own)" /dev/urandom >new
        cp new "m/params/$name"
        ckptfs umount m
        holds "$file" "$name" new
        [[ $(ckptfs diff --json "$file" "${table%.expected.tsv}" | jq -r '(.tensors + .meta)[].path') == "$name" ]]
        rm -r copy
    done
}

@test "the corpus's LeNet goes to training form and back" {
    [[ -d $CORPUS ]] || skip "the corpus is not here"
    stem=$CORPUS/pd-lenet-two-stems/inference_model
    ckptfs convert "$stem.pdiparams" a.pdparams
    ckptfs diff a.pdparams "$CORPUS/pdparams-lenet-p2/test.pdparams"
    ckptfs convert --program "$stem.pdmodel" a.pdparams b.pdiparams
    cmp b.pdiparams "$stem.pdiparams"
}

@test "the corpus's detector has a variance that float16 cannot hold" {
    [[ -d $CORPUS ]] || skip "the corpus is not here"
    name=$(ckptfs ls --stats --json "$CORPUS/pd-ocr-v3-det" | jq -r '.tensors | max_by(.max).path')
    mount_on m "$CORPUS/pd-ocr-v3-det" output=out
    run ! setfattr -n user.cast -v float16 "m/params/$name"
    grep "params/$name: element .* which float16 cannot hold" m/.ckptfs/log
}
