#!/usr/bin/env bats
# The commands that need no mount.
load helpers

@test "cat gives what the mount gives" {
    mount_on m "$FIXTURES/paddle2/net" ro
    for path in index.tsv params/linear_0.w_0 .npy/linear_0.w_0.npy .text/linear_0.w_0 .stats/linear_0.w_0 program/listing.txt; do
        ckptfs cat "$FIXTURES/paddle2/net" "$path" | cmp - "m/$path"
    done
}

@test "ls totals by dtype, and counts a tie once" {
    [[ $(ckptfs ls --json "$FIXTURES/torch/state.pt" | jq -c .totals) == '{"int64":{"tensors":1,"elements":1,"bytes":8},"float32":{"tensors":8,"elements":35,"bytes":140}}' ]]
    ckptfs ls "$FIXTURES/torch/views.pt" | grep -qE '^total +7 +99 +408$'
}

@test "diff exits as diff does, and finds one flipped bit" {
    copy torch/wide.safetensors
    run -0 ckptfs diff ckpt "$FIXTURES/torch/wide.safetensors"
    [[ -z $output ]]
    perl -0777 -pi -e 'substr($_, -400, 1) ^= "\x01"' ckpt
    run -1 ckptfs diff ckpt "$FIXTURES/torch/wide.safetensors"
    [[ $output == "changed  t3  float32 [50000]  1 of 50000 differ  abs "*" at [49900]  rel "*" at [49900]  cosine 1" ]]
    ckptfs diff --rtol 1e-6 ckpt "$FIXTURES/torch/wide.safetensors"
    run -2 ckptfs diff ckpt missing
    truncate -s -1 ckpt
    run -2 ckptfs diff ckpt ckpt
}

@test "diff shows a program's changes, in colour only on a terminal" {
    mount_net
    echo 0.3 >m/program/blocks/0/ops/0004.leaky_relu/attrs/alpha
    command="ckptfs diff $FIXTURES/paddle2/net ckpt"
    run -1 bash -c "$command"
    [[ ${#lines[@]} == 3 && ${lines[1]} == "- leaky_relu"*alpha=0.1* && ${lines[2]} == "+ leaky_relu"*alpha=0.3* ]]
    [[ $(NO_COLOR='' script -qc "$command" /dev/null) == *$'\e[33mchanged'*'0.1 -> 0.3'* ]]
    [[ $(NO_COLOR=1 script -qc "$command" /dev/null) != *$'\e['* ]]
}

@test "check reports bad CRCs, contradicted declarations, NaN and damage" {
    [[ $(ckptfs check "$FIXTURES/torch/state.pt") == "ok: 9 tensors" ]]
    copy torch/lone.pt
    perl -0777 -pi -e 's/(data\/0FB..Z*)..../$1\0\0\xc0\x7f/s' ckpt
    run -1 ckptfs check ckpt
    [[ ${lines[0]} == "the entry 'lone/data/0': its CRC is"* && ${lines[1]} == "tensor: 1 NaN and 0 Inf" ]]
    run -1 ckptfs check "$FIXTURES/paddle2/half"
    [[ $output == *"linear_0.w_0: it is float16 [4,3], and the program declares float32 [4,3]"* ]]
    truncate -s 100 ckpt
    run -1 ckptfs check ckpt
    [[ $output == damaged:* ]]
}

@test "extract writes each tensor, and overwrites and follows nothing" {
    mount_on m "$FIXTURES/torch/training.pt" ro
    ckptfs extract "$FIXTURES/torch/training.pt" deep/raw
    ckptfs extract --npy "$FIXTURES/torch/training.pt" npy
    diff -r deep/raw m/params
    diff -r npy m/.npy
    mkdir -p planted/model elsewhere
    ln -s ../elsewhere planted/optimizer
    run -1 ckptfs extract "$FIXTURES/torch/training.pt" planted
    [[ -z $(find elsewhere planted/model -mindepth 1) ]]
}

@test "extract saves every whole tensor of a truncated file, and names the rest" {
    copy paddle2/net
    truncate -s -5 ckpt/model.pdiparams
    head -c -5 "$FIXTURES/torch/state.safetensors" >a.safetensors
    head -c -5 "$FIXTURES/torch/legacy.pt" >legacy.pt
    head -c "$(grep -abo -m 1 state/data/8 "$FIXTURES/torch/state.pt" | head -n 1 | cut -d : -f 1)" "$FIXTURES/torch/state.pt" >state.pt
    for each in ckpt:paddle2/net a.safetensors:torch/state.safetensors legacy.pt:torch/legacy.pt state.pt:torch/state.pt; do
        rm -rf whole saved
        ckptfs extract "$FIXTURES/${each#*:}" whole
        run -1 ckptfs extract "${each%:*}" saved
        [[ $(diff -r whole saved) == "Only in whole: ${output##*not saved: }" ]]
    done
    head -c "$(grep -abo head.bias "$FIXTURES/paddle3/net.pdparams" | head -n 1 | cut -d : -f 1)" "$FIXTURES/paddle3/net.pdparams" >a.pdparams
    run -1 ckptfs extract a.pdparams pickled
    [[ $(find pickled -type f | wc -l) == 7 && $output == *"it ends at byte"* ]]
}

@test "convert makes folders, needs --force, writes to a pipe, and says what it leaves out" {
    source=$FIXTURES/torch/training.pt
    run -0 ckptfs convert "$source" a/b/OUT.SafeTensors
    [[ $output == *"left out values that the output cannot hold"* ]]
    refuses 1 "give --force" ckptfs convert "$source" a/b/OUT.SafeTensors
    ckptfs convert --force --dtype bf16 "$source" a/b/OUT.SafeTensors
    ckptfs convert --dtype bfloat16 --format safetensors "$source" - | cmp - a/b/OUT.SafeTensors
    refuses 2 "give --format" ckptfs convert "$source" out.xyz
    refuses 1 "safetensors has no complex128" ckptfs convert "$FIXTURES/torch/dtypes.pt" no.safetensors
    [[ ! -e no.safetensors ]]
}

@test "convert never guesses a transpose" {
    copy paddle2/net.pdparams
    mount_on m ckpt
    setfattr -n user.shape -v 3,4 m/params/hidden.weight
    ckptfs umount m
    refuses 1 "nothing is transposed" ckptfs convert --program "$FIXTURES/paddle2/net/model.pdmodel" ckpt out.pdiparams
}

@test "long work shows a bar on a terminal, and Ctrl-C leaves no output" {
    safetensors_file big '{"a":{"dtype":"F32","shape":[17179869184],"data_offsets":[0,68719476736]}}' 0
    truncate -s +64G big
    script -qfec "ckptfs ls --stats big" said >/dev/null &
    eventually grep -qsa 'reading \[.*%' said
    pkill -TERM -P "$!"
    wait "$!" || true
    for command in "convert big out.safetensors" "extract big out"; do
        # shellcheck disable=SC2086
        env --default-signal=INT ckptfs $command &
        eventually compgen -G 'out*'
        kill -INT "$!"
        code=0
        wait "$!" || code=$?
        [[ $code == 130 && $(ls) == $'big\nsaid' ]]
    done
}

@test "graph folds parameters into ops and makes sub-blocks clusters, and names stay text" {
    for paddle in paddle2 paddle3; do
        ckptfs graph "$FIXTURES/$paddle/loop" >loop.dot
        grep -q 'label="matmul[_v2]*\\nlinear_0.w_0  4×3"' loop.dot
        dot -Tsvg loop.dot | grep -q 'class="cluster"'
    done
    mount_net
    mv "$W" 'm/params/a"];b\%0A%1B&lt;'
    ckptfs umount m
    ckptfs graph ckpt | dot -Tsvg | grep -F 'a&quot;];b\\x0a\x1b&amp;lt;'
}

@test "a renaming takes \\d within brackets too" {
    tensors_file a.safetensors 12 1
    ckptfs convert --rename 's/^[\d[:lower:]]\d$/one&/' --rename 's/[^\d]+1([\d])$/two\1/' --only 't1*' a.safetensors b.safetensors
    [[ $(ckptfs cat b.safetensors index.tsv | cut -f 1 | xargs) == "path onet1 two0 two1" ]]
}

@test "diff with a tolerance says when only names differ" {
    model=$FIXTURES/torch/state.safetensors
    ckptfs convert --prefix net. --dtype bfloat16 "$model" copy.safetensors
    run -1 ckptfs diff --rtol 1e-2 "$model" copy.safetensors
    [[ $output == *"only names differ; --ignore-names accepts that" ]]
    ckptfs diff --rtol 1e-2 --ignore-names "$model" copy.safetensors
    run -1 ckptfs diff --rtol 1e-7 "$model" copy.safetensors
    [[ $output != *"only names differ"* ]]
}

@test "the help names every file at the top of a mount" {
    copy paddle2/net
    mount_on m ckpt
    ckptfs --help | sed -n '/^Files in a mount/,/^$/s/^    \([^ /]\+\).*/\1/p' >named
    [[ $(wc -l <named) == 10 ]]
    run -1 grep -vxFf named <(ls -A m)
    (cd m && xargs ls -d) <named
}
