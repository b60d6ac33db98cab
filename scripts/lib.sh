# shellcheck shell=bash
# What the scripts share. Sourcing this file moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Tools that come from npm or pip go here, and not onto the system.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/outgate-dev
PATH=$PATH:/usr/sbin:/sbin:$tools/node_modules/.bin

fail() {
    echo "$0: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need FILE=PACKAGE...: installs each Debian package whose FILE, a command or a path pattern, is missing.
need() {
    local pair missing=()
    for pair; do
        command -v "${pair%%=*}" >/dev/null || compgen -G "${pair%%=*}" >/dev/null || missing+=("${pair#*=}")
    done
    [ ${#missing[@]} = 0 ] && return
    command -v apt-get >/dev/null || fail "install these first (Debian's names): ${missing[*]}"
    echo "Installing ${missing[*]}" >&2
    as_root bash scripts/apt-install "${missing[@]}" >&2
}

need_rust() {
    command -v cargo >/dev/null || fail "install Rust 1.95 or later first"
    need cc=gcc /usr/include/stdio.h=libc6-dev
}

# Builds outgate and the lab in release mode, then runs `outgate-lab ARGS...`.
run_lab() {
    need_rust
    cargo build --locked --release --package outgate
    cargo run --locked --release --quiet --package outgate-lab -- "$@"
}
