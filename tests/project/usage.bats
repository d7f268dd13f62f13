#!/usr/bin/env bats
# --help, the man page, the manual and the completions name the same commands and options.
load ../mount/helpers

commands() {
    ckptfs --help | sed -n 's/^ckptfs \([a-z]\+\) .*/\1/p' | sort
}

long_options() {
    grep -oE -- '--[a-z][-a-z]*' | grep -vx -e --help -e --version | sort -u
}

# options_of [COMMAND]: the command's long options, or with no command, the mount options
options_of() {
    if (($#)); then
        ckptfs "$1" --help | long_options
    else
        ckptfs --help | sed -n '/^Mount options/,/^$/s/^    \([a-z_]*\).*/\1/p' | sort
    fi
}

formats() {
    ckptfs convert --help | sed -n 's/^Formats: //p' | tr -d , | tr ' ' '\n' | sort
}

# in_bash and in_zsh print the completions that the shell offers for the last of the words.
in_bash() {
    # shellcheck disable=SC2016
    bash -c '. "$0"; COMP_WORDS=(ckptfs "$@") COMP_CWORD=$#
        _ckptfs ckptfs "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf "%s\n" "${COMPREPLY[@]}"' \
        "$ROOT/packaging/ckptfs.bash" "$@" | tr -d = | sort
}

# This runs a real zsh on a terminal, with Ctrl-T bound to list the choices.
in_zsh() {
    mkdir -p .functions
    cp "$ROOT/packaging/ckptfs.zsh" .functions/_ckptfs
    cat >.zshrc <<'EOF'
fpath=($PWD/.functions $fpath)
autoload compinit && compinit -u
zstyle '*' verbose no
unsetopt alwayslastprompt
zle-line-init() print -n BEGIN
show() { zle list-choices; zle -R; print END }
zle -N zle-line-init; zle -N show; bindkey -e '^T' show
EOF
    timeout 20 zsh -fs "$*" <<'EOF' | tr '\r' '\n' | sed 's/\x1b\[[?0-9;]*[a-zA-Z]//g' | grep -v ckptfs | grep -oE -- '[-a-z_]+' | sort -u
zmodload zsh/zpty
zpty shell env ZDOTDIR=$PWD TERM=dumb zsh -di
zpty -r shell before '*BEGIN*'
zpty -wn shell "ckptfs $1"$'\24'
zpty -r shell said '*END*'
print -r -- $said
EOF
}

@test "the man page has each command with its options, and no others" {
    [[ -z $(groff -man -ww -z "$ROOT/packaging/ckptfs.1" 2>&1) ]]
    sed 's/\\-/-/g' "$ROOT/packaging/ckptfs.1" >page
    [[ $(commands | wc -l) == 19 ]]
    diff <(commands) <(awk '$1 == ".SS" { print $2 }' page | sort)
    for command in $(commands); do
        grep -xF ".SS $(ckptfs "$command" --help | head -n 1 | cut -d ' ' -f 2-)" page
        diff <(options_of "$command") <(sed -n "/^.SS $command /,/^.S[SH]/{/^.B/p}" page | long_options)
    done
    diff <(options_of) <(sed -n '/^.SH MOUNT OPTIONS/,/^.SH/{/^.TP/{n;s/^.BI\? \([a-z_]*\).*/\1/p}}' page | sort)
    diff <(formats) <(sed -n 's/^One of //p' page | grep -oE '[a-z]+' | sort)
}

@test "the manual has each command with its options" {
    page=$ROOT/docs/commands.md
    for command in $(commands); do
        diff <(options_of "$command") <({
            grep -E "^\| .ckptfs \[?$command\b" "$page"
            sed -n "/^## $command\$/,/^## /s/^| \(.--[^|]*\)|.*/\1/p" "$page"
        } | long_options)
    done
    for word in $(options_of) $(formats); do grep -E "^\| .$word\b" "$page"; done
}

@test "bash completes the commands, their options and the formats" {
    diff <(commands) <(in_bash "")
    for command in $(commands); do diff <(options_of "$command") <(in_bash "$command" -- | long_options); done
    diff <(options_of) <(in_bash -o "")
    diff <(formats) <(in_bash convert --format "")
    touch model.pt
    [[ $(in_bash -o ro,ba) == ro,batch && $(in_bash mo) == $'model.pt\nmount' ]]
}

@test "zsh completes the commands, their options and the formats" {
    diff <(commands) <(in_zsh "")
    for command in $(commands); do diff <(options_of "$command") <(in_zsh "$command" -- | long_options); done
    diff <(options_of) <(in_zsh mount -o "")
    diff <(formats) <(in_zsh convert --format "")
}

@test "bash and zsh complete the names of tensors, and run none" {
    # shellcheck disable=SC2016
    ckptfs convert --rename 's/^0.bias/$(touch ran)/' "$FIXTURES/torch/state.safetensors" m.safetensors
    for shell in in_bash in_zsh; do
        $shell show m.safetensors 3. | grep weight
        $shell ls --human m.safetensors "" | grep running_mean
        $shell convert m.safetensors --only 1. | grep running_mean
        $shell cat m.safetensors params/3 | grep weight
    done
    [[ $(in_bash show m.safetensors '$') == '\$\(touch\ ran\)' && ! -e ran ]]
}
