#compdef ckptfs

local command=mount
local -a specs commands=(
    'mount:show a checkpoint as files'
    'umount:commit everything, and unmount'
    'status:say what is pending, and why'
    'commit:commit now'
    'revert:drop pending changes'
    'restore:bring back unsaved edits'
    'edit:run a command in a private mount'
    'history:list the steps that can be undone'
    'undo:take back the last step'
    'redo:make a step that was undone again'
    'ls:list the tensors'
    'cat:print any file of the tree'
    'extract:write one file for each tensor'
    'diff:compare every element of two checkpoints'
    'check:look for damage, NaN and Inf'
    'convert:write a checkpoint in another format'
    'graph:print the program for Graphviz'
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

local -a steps=({-n+,--steps=}'[so many steps]:number:') mount_options=(
    '*'{-o+,--options=}'[mount options]:option:_values -s , option ro batch atomic inplace history\:folder\:_files history_size\:size\: nohistory output\:path\:_files program\:path\:_files direct_io'
)

case $command in
mount) specs+=({-f,--foreground}'[stay in the foreground]' $mount_options) ;;
edit) specs=($mount_options) ;;
history) specs=($mount_options '--json[print JSON]' '--clear[remove the history]') ;;
undo) specs=($mount_options $steps '--force[undo what cannot then be redone]') ;;
redo) specs=($mount_options $steps) ;;
umount) specs=('--discard[drop what cannot be committed]') ;;
ls) specs=('--stats[add statistics]' '--json[print JSON]' '--alone[open the file by itself]') ;;
extract) specs=('--npy[write NumPy files]') ;;
diff) specs=(
    '--json[print JSON]' '--alone[open each file by itself]'
    '--rtol=[relative tolerance]:number:' '--atol=[absolute tolerance]:number:'
) ;;
convert) specs=(
    '--dtype=[cast floating tensors]:dtype:(float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2)'
    '--format=[the format of the output]:format:(torch mobile safetensors pdiparams pdparams npz npy)'
    '--program=[order the tensors for a Paddle program]:program:_files'
    '--force[replace the output]' '--alone[open the input by itself]'
) ;;
esac
_arguments $specs '--help[show help]' '*:file:_files'
