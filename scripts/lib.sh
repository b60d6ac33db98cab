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

# The libraries that test programs import, which their type checks need too.
need_libraries() {
    need node=nodejs npm=npm /usr/bin/python3=python3 '/usr/lib/python3*/ensurepip=python3-venv'
    [ -x "$tools/python/bin/pip" ] || /usr/bin/python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet botocore==1.45.11 botocore-stubs==1.43.126 mcp==2.4.1 uv==0.14.0
    npm install --silent --save-exact --prefix "$tools" @modelcontextprotocol/sdk@1.32.3 playwright-core@1.66.1
}

# Links $tools/strict-python to a Python of 3.13 or later, which checks certificates strictly.
need_strict_python() {
    local python found script='import sys; assert sys.version_info >= (3, 13); print(sys.executable)'
    for python in "$tools/strict-python" /usr/bin/python3 python3.13 python3 "$tools/conda/bin/python"; do
        if [ "$python" = "$tools/conda/bin/python" ] && command -v micromamba >/dev/null; then
            micromamba create --yes --quiet --prefix "$tools/conda" --channel conda-forge python=3.13.16
        fi
        if found=$("$python" -c "$script" 2>/dev/null); then
            ln -sfn "$(realpath "$found")" "$tools/strict-python"
            return
        fi
    done
    fail "the tests need Python 3.13 or later: put it on PATH as python3.13, or install micromamba to fetch it"
}

# Links $tools/opa/bin/opa to Open Policy Agent, which the guardrails are compared with.
need_opa() {
    [ -x "$tools/opa/bin/opa" ] && return
    if command -v opa >/dev/null; then
        mkdir -p "$tools/opa/bin" && ln -sfn "$(command -v opa)" "$tools/opa/bin/opa"
    elif command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$tools/opa" --channel conda-forge opa=1.17.0
    else
        fail "the tests need Open Policy Agent 1.0 or later: put opa on PATH, or install micromamba to fetch it"
    fi
}

# Puts a Kubernetes API server, its store and its client in $tools/kubernetes/bin.
need_kubernetes() {
    local bin=$tools/kubernetes/bin found
    [ -x "$bin/etcd" ] && [ -x "$bin/kube-apiserver" ] && [ -x "$bin/kubectl" ] && return
    mapfile -t found < <(command -v etcd kube-apiserver kubectl)
    if [ ${#found[@]} = 3 ]; then
        mkdir -p "$bin" && ln -sf "${found[@]}" "$bin"
    elif command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$tools/kubernetes" --channel conda-forge \
            etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3
    else
        fail "the tests need etcd, kube-apiserver and kubectl: put them on PATH, or install micromamba to fetch them"
    fi
}

# Builds outgate and the lab in release mode, then runs `outgate-lab ARGS...`.
run_lab() {
    need_rust
    cargo build --locked --release --package outgate
    cargo run --locked --release --quiet --package outgate-lab -- "$@"
}
