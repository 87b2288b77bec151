# shellcheck shell=bash
# Installs what is missing. Sourced by the scripts beside this folder, which set $root first.
# Written for Bash 3.2, which is what macOS has.

tools="${root:?}/.tools"
venv="$root/.venv"
export PATH="$PATH:$tools/uv/bin"

say() { printf '%s\n' "$*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

apt_install() {
    [ "$(id -u)" = 0 ] || have sudo ||
        fail "$* is missing, and there is no sudo. Run this as root, then try again: apt-get install $*"
    say "Installing $* with apt-get."
    # One broken third-party source fails the update, and seldom the install.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" ||
        fail "apt-get could not install $*. Install it another way, then try again."
}

need_uv() {
    # A version manager's shim can be on the PATH with nothing behind it.
    if uv --version >/dev/null 2>&1; then return; fi
    if [ -x "$tools/uv/bin/uv" ]; then
        :
    elif have brew; then
        brew install uv
    else
        if ! python3 -c 'import ensurepip, venv' 2>/dev/null; then
            have apt-get || fail "Neither uv nor Python's venv module is here. Install uv: https://docs.astral.sh/uv/"
            apt_install python3-venv
        fi
        say "Installing uv into $tools/uv."
        python3 -m venv --clear "$tools/uv"
        "$tools/uv/bin/pip" install --quiet --disable-pip-version-check uv ||
            fail "pip could not install uv. Check the network, or set PIP_INDEX_URL to a mirror."
    fi
    if [ -x "$tools/uv/bin/uv" ]; then uv() { "$tools/uv/bin/uv" "$@"; }; fi
}

wanted_packages() { printf '%s\n' "$root" | cat - "$root/uv.lock" "$root/pyproject.toml" | cksum; }

# Its arguments go to `uv sync`.
sync_packages() {
    need_uv
    say "Installing the locked dependencies into $venv."
    # Without bytecode, the first start spends about ten seconds compiling.
    UV_PROJECT_ENVIRONMENT="$venv" uv sync --project "$root" --compile-bytecode "$@" ||
        fail "uv could not install the dependencies; its reason is above."
    wanted_packages >"$venv/clawbus-synced"
}

# Even with nothing to do, uv takes seconds to check the bytecode, so it runs only after a change.
need_packages() {
    if [ -x "$venv/bin/clawbus" ] && [ -x "$venv/bin/python" ] &&
        [ "$(cat "$venv/clawbus-synced" 2>/dev/null)" = "$(wanted_packages)" ]; then
        return
    fi
    # The speech extra, once it is there, is kept up to date with the rest.
    if [ -x "$venv/bin/piper" ]; then set -- --extra speech; else set --; fi
    sync_packages --frozen --no-dev --inexact "$@"
}

# The suite runs on the release that Compose names, and the broker's own tests also on the oldest that is allowed.
need_nats_servers() {
    local folder
    folder=$(cd "$root" && "$venv/bin/python" -m tests.support.nats_servers)
    if [ -n "$folder" ]; then
        export PATH="$folder:$PATH"
    else
        say "The tests will run on another nats-server than the one that Compose names."
    fi
}

# Compose's health check is tried with the image's own wget, and a power cut is made on an ext4 image.
need_system_tools() {
    have apt-get || return 0
    have busybox || apt_install busybox
    [ -x /sbin/mkfs.ext4 ] || apt_install e2fsprogs
}

# compose.yaml has an optional env_file, which Compose reads from 2.24 on.
# conda-forge's build calls itself "dev", which sorts after any number.
is_recent_compose() {
    local version
    version=$("$@" version --short 2>/dev/null) || return 1
    [ "$(printf '%s\n' 2.24 "${version#v}" | sort -V | head -n 1)" = 2.24 ]
}

have_compose() { is_recent_compose docker compose || is_recent_compose docker-compose; }

# Only to read compose.yaml, which takes no Docker engine.
need_compose() {
    export PATH="$tools/compose/bin:$PATH"
    if have_compose; then
        return
    elif have micromamba; then
        say "Installing docker-compose into $tools/compose."
        micromamba create --quiet --yes --prefix "$tools/compose" --channel conda-forge docker-compose
    elif have brew; then
        brew install docker-compose
    elif have apt-get; then
        apt_install docker-compose
    fi
    hash -r
    have_compose || say "Found no Docker Compose 2.24 or newer, so compose.yaml will not be tested."
}

# A real OpenAI-style server, for one test of the model adapter.
need_llama_server() {
    # At the end, since the folder has many other programs.
    export PATH="$PATH:$tools/llama/bin"
    if have llama-server; then
        return
    elif have micromamba; then
        say "Installing llama.cpp into $tools/llama."
        micromamba create --quiet --yes --prefix "$tools/llama" --channel conda-forge 'llama.cpp=*=cpu*'
    elif have brew; then
        brew install llama.cpp
    else
        say "Found neither micromamba nor Homebrew, so the test against llama.cpp will be skipped."
    fi
}

# An independent stand-in for the Bot API, for one smoke test.
need_telegram_emulator() {
    local folder="$tools/telegram-test-api"
    if ! have npm && have brew; then
        brew install node
    elif ! have npm && have apt-get; then
        apt_install npm
    fi
    if ! have npm; then
        say "Found no npm, so the test against telegram-test-api will be skipped."
    elif [ ! -f "$folder/installed" ]; then
        say "Installing telegram-test-api into $folder."
        mkdir -p "$folder"
        npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --loglevel error telegram-test-api@4.2.1 ||
            fail "npm could not install telegram-test-api; its reason is above."
        touch "$folder/installed"
    fi
}

# For the dashboard's tests. Ubuntu has Chromium only as a snap, so it takes Playwright's build, as macOS does.
need_chromium() {
    if have chromium; then
        return
    elif grep -qsx 'ID=debian' /etc/os-release; then
        apt_install chromium
    else
        "$venv/bin/playwright" install --with-deps --only-shell chromium ||
            fail "Playwright could not install Chromium. Put a chromium on the PATH, then try again."
    fi
}
