#compdef ckptfs

# Offers the tensors of the first operand, each after $folder.
_ckptfs_tensors() {
    local checkpoint=${${(Q)line[1]}/#\~\//$HOME/}
    local -a names=(${(f)"$(ckptfs cat -- $checkpoint index.tsv 2>/dev/null | tail -n +2 | cut -f 1)"})
    compadd -- $folder$^names
}

local command=mount folder
local -a specs commands=(
    'mount:show a checkpoint as files'
    'umount:commit the pending changes, and unmount'
    'status:list the changes that are pending, and why'
    'commit:commit the pending changes now'
    'revert:drop pending changes'
    'restore:bring back unsaved edits'
    'edit:run a command in a private mount'
    'history:list the steps that can be undone'
    'undo:take back the last step'
    'redo:repeat the step that was last undone'
    'ls:list the tensors'
    'show:describe one tensor, or a part of it'
    'cat:print any file that a mount would show'
    'extract:write one file for each tensor'
    'diff:compare every element of two checkpoints'
    'check:look for damage, NaN and Inf'
    'convert:write a changed copy, or one in another format'
    'graph:print the program for Graphviz'
    'prune:remove what no output needs'
)

if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command commands
    _files
    return
elif ((CURRENT == 2)); then
    specs=('--version[show the version]')
elif ((${commands[(I)${(b)words[2]}:*]})); then
    command=$words[2]
    shift words
    ((CURRENT--))
fi

local -a steps=({-n+,--steps=}'[the number of steps]:number:') mount_options=(
    '*'{-o+,--options=}'[mount options]:option:_values -s , option ro nest batch atomic inplace history\:folder\:_files history_size\:size\: nohistory output\:path\:_files program\:path\:_files direct_io'
)
local -a operands=('*:file:_files') tensors=(':checkpoint:_files' '*:tensor:_ckptfs_tensors') choose=(
    '*--only=[take only these tensors]:pattern:_ckptfs_tensors'
    '*--drop=[leave out these tensors]:pattern:_ckptfs_tensors'
)

case $command in
mount) specs+=({-f,--foreground}'[stay in the foreground]' $mount_options) ;;
edit | prune) specs=($mount_options) ;;
history) specs=($mount_options '--json[print JSON]' '--clear[remove the history]') ;;
undo) specs=($mount_options $steps '--force[undo a step even if it cannot then be redone]') ;;
redo) specs=($mount_options $steps) ;;
umount) specs=('--discard[drop what cannot be committed, or all of a batch]') ;;
ls) operands=($tensors) specs=(
    $choose '--stats[add statistics]' '--json[print JSON]' '--alone[open the file by itself]'
    '--human[print sizes in units]' '--depth=[total by prefix]:parts:' '--sort=[the order]:key:(name size order)'
) ;;
show) operands=($tensors) specs=('--values[print only the values]' '--npy[write a NumPy file]' '--png[write a picture]') ;;
cat) operands=($tensors) folder=params/ ;;
extract) specs=($choose '--npy[write NumPy files]') ;;
check) specs=($choose) ;;
diff) specs=(
    $choose '--json[print JSON]' '--alone[open each file by itself]'
    '--rtol=[relative tolerance]:number:' '--atol=[absolute tolerance]:number:'
    '--summary[count the changes]' '--depth=[total by prefix]:parts:' '--sort=[the order]:key:(name change)'
    '--top=[print only this many tensors]:number:' '--ignore-names[take a renamed tensor as equal]'
    '--no-program[do not compare the programs]' '--ops[give a line for each op that differs]'
) ;;
convert) specs=(
    '--dtype=[cast floating-point tensors]:dtype:(float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2)'
    '--format=[the format of the output]:format:(gguf torch mobile safetensors pdiparams pdparams npz npy onnx)'
    '--program=[order the tensors for a Paddle program]:program:_files'
    '--force[replace the output]' '--alone[open the input by itself]' $choose
    '*--transpose=[swap the last two axes]:pattern:_ckptfs_tensors' '*--strip=[take a prefix off]:prefix:_ckptfs_tensors'
    '*--prefix=[put a prefix on]:prefix:' '*--rename=[change the names as sed -E would]:expression:'
    '*--names-from=[take the names of equal tensors]:checkpoint:_files'
    '--shard-size=[write shards]:size:' '--dry-run[list the names, and write nothing]'
    '*--feeds=[make these values the inputs]:names:' '*--fetches=[make these values the outputs]:names:'
) ;;
graph) specs=('--around=[draw only what is near this op or variable]:op or variable:' '--hops=[draw up to this many ops away]:number:') ;;
esac
_arguments $specs '--help[show help]' $operands
