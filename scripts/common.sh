# shellcheck shell=bash
# What the scripts share. Sourced from the project's root.

CACHE=${CKPTFS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ckptfs}
export CACHE

BUILD_PACKAGES=(gcc libc6-dev make pkg-config libfuse3-dev fuse3 libprotobuf-c-dev
    protobuf-c-compiler zlib1g-dev libxxhash-dev libyajl-dev libpng-dev libzstd-dev
    libcurl4-openssl-dev libexpat1-dev attr)
export BUILD_PACKAGES

die() {
    echo "$0: $*" >&2
    exit 2
}

# Installs those of the Debian packages that are missing.
need_packages() {
    local missing=() package sudo=()
    command -v dpkg-query >/dev/null || return 0
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "installing ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# DeepSpeed lies apart from torch's environment, where transformers would import it.
need_deepspeed() {
    [[ -d $CACHE/deepspeed/deepspeed-0.20.3.dist-info ]] ||
        DS_BUILD_OPS=0 "$CACHE/torch/bin/python" -m pip install -q --disable-pip-version-check --upgrade \
            --target "$CACHE/deepspeed" --no-deps deepspeed==0.20.3 einops hjson msgpack ninja py-cpuinfo
}

need_fuse() {
    [[ -r /dev/fuse && -w /dev/fuse ]] ||
        die "this needs real mounts, and /dev/fuse is missing or not ours to use"
}
