#!/usr/bin/env bats
# The code is laid out as docs/architecture.md says.
load ../mount/helpers

# Prints "FILE HEADER" for each include of one of our headers.
includes() {
    (cd "$ROOT" && grep -ro '^#include "[^"]*' core fs) | sed 's/:#include "/ /'
}

@test "each folder includes only those above it in the architecture's table" {
    # shellcheck disable=SC2016
    sed -nE 's/^\| `((core|fs)\/[a-z]+)` .*/\1/p' "$ROOT/docs/architecture.md" >order
    diff <(sort order) <(cd "$ROOT" && printf '%s\n' core/* fs/* | sort)
    includes | awk 'function folder(path, parts) { split(path, parts, "/"); return parts[1] "/" parts[2] }
        NR == FNR { rank[$1] = NR; next }
        { seen++ } rank[folder($2)] > rank[folder($1)] { print; wrong = 1 }
        END { exit wrong || seen < 100 }' order -
}

@test "no two modules include each other, by any path" {
    includes | sed -E 's/\.[ch]\b//g' | tsort >sorted
    grep -x core/base/err sorted
}

# A header that several files share would hide a cycle among them from the test above.
@test "no two files use each other's functions or data, by any path" {
    (cd "$ROOT" && find core fs -name '*.c') | sed 's/c$/o/' >objects
    (cd "$BUILD" && xargs nm -A -g) <objects | awk '{ split($1, at, ":") }
        $(NF - 1) == "U" { uses[at[1], $NF]; next } { home[$NF] = at[1] }
        END { for (use in uses) { split(use, part, SUBSEP); if (part[2] in home) print part[1], home[part[2]] } }' >edges
    tsort edges >sorted
    grep -x 'fs/edit/files.o fs/edit/commit.o' edges
}

@test "a format's headers stay within its module, and libfuse within fs/mount" {
    [[ -z $(includes | awk '$2 ~ /^core\/format\/.*\// { split($2, parts, "/"); if (index($1, "core/format/" parts[3] "/") != 1) print }') ]]
    [[ $(cd "$ROOT" && grep -rlE '#include <fuse' core fs | sort | xargs) == "fs/mount/daemon.h fs/mount/kernel_cache.h" ]]
    [[ $(cd "$ROOT" && grep -rlE '\bformat_(paddle|torch|safetensors|shards)' core fs | grep -vc ^core/format/) == 0 ]]
}

@test "compile_commands.json has a command for each C file, with which clang reads it" {
    cp -r "$ROOT"/{Makefile,core,examples,fs} .
    mkdir tests
    make -s compile_commands.json
    [[ $(jq length compile_commands.json) == $(find core examples fs -name '*.c' | wc -l) ]]
    clang-tidy --quiet --checks='-*,bugprone-assert-side-effect' -p . fs/cmd/main.c core/format/paddle/desc.c
}

@test "core/ never exits, and a program that links it alone lists a checkpoint" {
    nm -u "$BUILD/libckptfs.a" >needs
    grep -w pread needs
    run ! grep -E ' (fuse_.*|_?exit|abort)$' needs
    [[ $(ldd "$BUILD/examples/list") != *fuse* ]]
    [[ $("$BUILD/examples/list" "$FIXTURES/torch/lone.pt") == "tensor float32 [3,4]" ]]
}
