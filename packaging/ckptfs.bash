# shellcheck shell=bash
# Completion for ckptfs(1).

_ckptfs() {
    local word=$2 before=$3 command=${COMP_WORDS[1]} choices='' done=''
    local -A options=(
        [mount]="--foreground --options" [umount]="--discard" [status]="" [commit]="" [revert]=""
        [restore]="" [ls]="--stats --json --alone" [cat]="" [extract]="--npy"
        [diff]="--json --rtol --atol --alone"
        [check]="" [convert]="--dtype --format --program --force --alone" [graph]="" [edit]="--options"
        [history]="--options --json --clear" [undo]="--options --steps --force" [redo]="--options --steps"
    )
    [[ $command && ${options[$command]+known} ]] || command=mount
    # bash splits --format=torch at the sign.
    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=''
    case $before in
    -o | --options)
        choices="ro batch atomic inplace history= history_size= nohistory output= program= direct_io"
        done=${word%"${word##*,}"}
        compopt -o nospace 2>/dev/null
        ;;
    --format) choices="torch mobile safetensors pdiparams pdparams npz npy" ;;
    --dtype) choices="float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2" ;;
    *)
        if [[ $word == -* ]]; then
            choices="${options[$command]} --help"
            ((COMP_CWORD > 1)) || choices+=" --version"
        elif ((COMP_CWORD == 1)); then
            choices=${!options[*]}
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -P "$done" -W "$choices" -- "${word#"$done"}")
    # A checkpoint may stand where the command does. Elsewhere, with no choices, bash offers files.
    if ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    fi
}

complete -o default -F _ckptfs ckptfs
