#!/usr/bin/env bats
# What is installed works with no source beside it.
load ../mount/helpers

# edits_with PROGRAM: that copy of ckptfs mounts a model, commits an edit and unmounts
edits_with() {
    copy paddle2/net
    head -c 48 /dev/urandom >new
    mkdir m
    "$1" ckpt m
    cp new m/params/linear_0.w_0
    "$1" umount m
    holds ckpt linear_0.w_0 new
}

@test "the source archive builds and installs, works once it is deleted, and uninstalls" {
    git -C "$ROOT" rev-parse HEAD || skip "the archive is made from a git checkout"
    make -s -C "$ROOT" dist BUILD="$PWD"
    tar -xf ckptfs-*.tar.gz
    make -s -C ckptfs-*/ -j"$(nproc)" install BUILD=build CFLAGS=-O0 PREFIX=/opt/x DESTDIR="$PWD/a stage"
    rm -r ckptfs-*
    for file in bin/ckptfs share/{man/man1/ckptfs.1,bash-completion/completions/ckptfs,zsh/site-functions/_ckptfs,doc/ckptfs/{LICENSE,docs/tree.md}}; do
        [[ -s "a stage/opt/x/$file" ]]
    done
    edits_with "a stage/opt/x/bin/ckptfs"
    make -s -C "$ROOT" uninstall PREFIX=/opt/x DESTDIR="$PWD/a stage"
    [[ -z $(find "a stage" ! -type d) ]]
}

@test "the Debian package has the program, its manual and its dependencies, and passes lintian" {
    mkdir build
    cp -a "$BUILD"/{ckptfs,libckptfs.a,core,fs,gen} build
    make -s -C "$ROOT" deb BUILD="$PWD/build"
    depends=$(dpkg-deb -f build/*.deb Depends)
    for package in libfuse3 libyajl libpng libprotobuf-c libxxhash libzstd zlib1g ", fuse3"; do [[ $depends == *"$package"* ]]; done
    [[ $depends != *curl* && $(dpkg-deb -f build/*.deb Recommends) == *libcurl4*libexpat1* ]]
    lintian --fail-on error,warning build/*.deb
    [[ "ckptfs $(dpkg-deb -f build/*.deb Version)" == "$(ckptfs --version)" ]]
    dpkg-deb -x build/*.deb root
    ls root/usr/share/{man/man1/ckptfs.1.gz,zsh/vendor-completions/_ckptfs,bash-completion/completions/ckptfs,doc/ckptfs/copyright}
    edits_with root/usr/bin/ckptfs
}

@test "mount -t fuse.ckptfs and the manual's fstab line work" {
    unshare -m true || skip "only root can make a mount namespace"
    copy paddle2/net
    head -c 48 /dev/urandom >new
    mkdir m
    grep -h ' fuse.ckptfs ' "$ROOT/docs/install.md" | grep -v '^mount' | sed "s|^[^ ]* *[^ ]*|$PWD/ckpt $PWD/m|" >fstab
    # In a namespace of its own, the program can stand where an installed one would.
    # shellcheck disable=SC2016
    unshare -m bash -exc '
        trap "umount -q m || true" EXIT
        mount --bind "$BUILD" /usr/local/bin
        mount -t fuse.ckptfs -o atomic,noatime,relatime,nodev,nofail ckpt/model.pdmodel m
        cp new m/params/linear_0.w_0
        umount m
        mount -T fstab -a
        mount -T fstab -a
        [[ $(grep -c " $PWD/m fuse.ckptfs ro," /proc/mounts) == 1 ]]
        cmp new m/params/linear_0.w_0'
    holds ckpt linear_0.w_0 new
}
