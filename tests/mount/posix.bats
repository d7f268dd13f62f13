#!/usr/bin/env bats
# Everyday commands give the same results in params/ as in a plain folder.
# shellcheck disable=SC2016
load helpers

# Each folder, and each file's path, number of links and bytes. A tensor keeps its shape and dtype
# where a tool drops those of a plain file, so they count only if the file in plain has them.
picture() (
    cd "$1" || exit
    find . -type d -print -o -printf '%p %n\n' | sort
    find . -type f | sort | xargs cksum
    (cd "$TOP/plain" && getfattr -R -m user.shape . | sed -n 's/^# file: //p') | sort |
        xargs -r getfattr -d -m '^user\.(shape|dtype)$'
)

# Mounts a model with folders and a tie on m, and copies it to the folders plain and old. The folder
# new has the same files with other bytes.
prepare() {
    copy torch/training.pt
    mount_on m ckpt
    ln m/params/model/3.bias m/params/model/tied
    rm -r m/params/optimizer/state/[1-5]
    ckptfs umount m
    mount_on m ckpt "$1"
    for folder in plain old new; do cp -a m/params "$folder"; done
    find new -type f -exec sh -c 'head -c "$(stat -c %s "$0")" /dev/urandom >"$0"' {} ';'
    export TOP=$PWD
}

# alike COMMANDS [OUTPUT]: the commands print the same and leave the same files in plain and in
# m/params, and a fresh mount of the checkpoint then shows those files
alike() {
    local options folder
    for options in "" batch; do
        mkdir "with-$options"
        cd "with-$options" || return
        prepare "$options"
        for folder in plain m/params; do
            (cd "$folder" && bash -c "$1"; echo "exit $?") >"${folder##*/}.said" 2>&1
        done
        diff plain.said params.said
        diff <(picture plain) <(picture m/params)
        ckptfs umount m
        mount_on m ckpt ro
        diff <(picture plain) <(picture m/params)
        [[ $(<plain.said) == "${2:-exit 0}" ]]
        cd "$BATS_TEST_TMPDIR" || return
    done
}

@test "tar --xattrs extracts over the tensors" {
    alike 'tar --xattrs -C $TOP/new -c . | tar --xattrs -x'
}

@test "a tar of the folder extracts over it, and brings back a folder that was removed" {
    alike 'tar --xattrs -cf $TOP/own.tar . && tar --xattrs -xf $TOP/own.tar && rm -r optimizer && tar --xattrs -xf $TOP/own.tar'
}

@test "cpio extracts over the tensors" {
    alike '(cd $TOP/new && find . ! -name tied ! -name 3.bias | cpio --quiet -o -H newc) | cpio --quiet -idu'
}

@test "rsync -aX replaces, adds and deletes" {
    alike 'cp -a $TOP/new $TOP/from; rm $TOP/from/model/0.bias; mv $TOP/from/optimizer $TOP/from/moments
        rsync -aXHc --delete $TOP/from/ . && rm -r $TOP/from'
}

@test "cp -a copies over tensors and into a new folder" {
    alike 'cp -a $TOP/new/. . && cp -a model copy'
}

@test "git checkout switches between two versions" {
    alike 'export GIT_DIR=$(mktemp -d -p $TOP) GIT_WORK_TREE=$PWD
        git() { command git -c user.name=a -c user.email=a@b -c core.fileMode=false -c init.defaultBranch=a "$@"; }
        set -e; rm model/tied; sync .; ckptfs commit . 2>/dev/null || true
        git init -q; git add .; git commit -qm old
        git checkout -qb b; cp -r $TOP/new/optimizer $TOP/new/model .; rm model/tied; git commit -qam new
        git checkout -q a; cmp model/0.bias $TOP/old/model/0.bias
        git checkout -q b; rm -r optimizer; git checkout -q .; git status --short'
}

@test "unzip -o extracts over the tensors" {
    alike 'rm -f $TOP/new.zip; (cd $TOP/new && zip -qr ../new.zip . -x model/tied model/3.bias) && unzip -qo $TOP/new.zip'
}

@test "mv -n, and renameat2 with each flag, work as in a plain folder" {
    alike 'cd model; mv -n 0.bias 1.bias; mv -n 0.weight first; call noreplace 1.bias 1.weight; call noreplace 1.bias second
        call exchange 0.bias 3.weight; call exchange 0.bias missing; call exchange 1.weight ../optimizer/state/0
        cp -a $TOP/new/model/1.running_mean .next; call exchange .next 1.running_mean; cmp .next $TOP/old/model/1.running_mean; rm .next' \
        $'File exists\nNo such file or directory\nexit 0'
}

@test "O_EXCL fails on a file that exists" {
    alike 'call exclusive model/0.bias; call exclusive model/.lock; call exclusive model/.lock; rm model/.lock' \
        $'File exists\nFile exists\nexit 0'
}

@test "two descriptors with O_APPEND both write at the end" {
    alike ': >model/0.weight; exec 7>>model/0.weight 8>>model/0.weight; printf %020d 1 >&7; printf %028d 2 >&8; wc -c <model/0.weight' \
        $'48\nexit 0'
}

@test "fallocate grows a file, punches a hole and writes zeros" {
    alike 'cd model; fallocate -l 20 0.weight; fallocate -n -l 4096 0.bias; fallocate -p -o 4 -l 8 3.weight; fallocate -z -l 4 1.bias
        : >1.weight; fallocate -l 12 1.weight; wc -c <1.weight; printf %012d 7 | dd of=1.weight conv=notrunc status=none' \
        $'12\nexit 0'
}
