# shellcheck shell=bash
# Completion for ckptfs(1).

# Sets `operands` to the words that are no option, no option's value, and not the one being typed.
_ckptfs_operands() {
    local i word valued=' -o -n --options --steps --rtol --atol --dtype --format --program --only --drop --depth --sort --top --transpose --strip --prefix --rename --names-from --shard-size --feeds --fetches --around --hops = '
    for ((i = 2; i < ${#COMP_WORDS[@]}; i++)); do
        word=${COMP_WORDS[i]//[\\\'\"]/}
        [[ $i == "$COMP_CWORD" || $word == [-=]* || $valued == *" ${COMP_WORDS[i - 1]} "* ]] ||
            operands+=("${word/#\~\//$HOME/}")
    done
}

# _ckptfs_tensors CKPT WORD [FOLDER]. A name is never given to compgen, which would expand it.
_ckptfs_tensors() {
    local name typed=${2//[\\\'\"]/}
    COMPREPLY=()
    while IFS=$'\t' read -r name _; do
        [[ ${3-}$name == "$typed"* ]] && printf -v "COMPREPLY[${#COMPREPLY[@]}]" %q "${3-}$name"
    done < <(ckptfs cat -- "$1" index.tsv 2>/dev/null | tail -n +2)
    compopt +o default 2>/dev/null
    return 0
}

_ckptfs() {
    local word=$2 before=$3 command=${COMP_WORDS[1]} choices='' done='' operands=()
    local -A options=(
        [mount]="--foreground --options" [umount]="--discard" [status]="" [commit]="" [revert]=""
        [restore]="" [cat]="" [graph]="--around --hops" [prune]="--options" [edit]="--options"
        [history]="--options --json --clear" [undo]="--options --steps --force" [redo]="--options --steps"
        [ls]="--stats --json --alone --only --drop --human --depth --sort"
        [show]="--npy --values --png" [extract]="--npy --only --drop" [check]="--only --drop"
        [diff]="--json --rtol --atol --alone --only --drop --summary --depth --sort --top --ignore-names --no-program --ops"
        [convert]="--dtype --format --program --force --alone --only --drop --transpose --strip --prefix --rename
            --names-from --shard-size --dry-run --feeds --fetches"
    )
    [[ $command && ${options[$command]+known} ]] || command=mount
    # bash splits --format=torch at the sign.
    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=''
    _ckptfs_operands
    case $before in
    -o | --options)
        choices="ro nest batch atomic inplace history= history_size= nohistory output= program= direct_io"
        done=${word%"${word##*,}"}
        compopt -o nospace 2>/dev/null
        ;;
    --format) choices="gguf torch mobile safetensors pdiparams pdparams npz npy onnx" ;;
    --dtype) choices="float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2" ;;
    --sort) [[ $command == ls ]] && choices="name size order" || choices="name change" ;;
    --only | --drop | --transpose | --strip)
        _ckptfs_tensors "${operands[0]-}" "$word"
        return
        ;;
    *)
        if [[ $word == -* ]]; then
            choices="${options[$command]} --help"
            ((COMP_CWORD > 1)) || choices+=" --version"
        elif ((COMP_CWORD == 1)); then
            choices=${!options[*]}
        elif ((${#operands[@]})) && [[ $command == @(ls|show|cat) ]]; then
            _ckptfs_tensors "${operands[0]}" "$word" "$([[ $command != cat ]] || echo params/)"
            return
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
