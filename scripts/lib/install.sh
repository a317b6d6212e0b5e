# shellcheck shell=bash
# Installs the tools that the scripts need, if they are missing. Source it; it runs nothing itself.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=$(realpath -m "${DEVBUF_TOOLS:-$root/.tools}")
# shellcheck disable=SC2034 # The scripts that source this one use it.
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export DEVBUF_TOOLS=$tools

note() { printf 'devbuf: %s\n' "$*" >&2; }
die() { note "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }

system_has_library() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *"$1"* ]]
}

has_cuda_driver() { [[ -e /dev/nvidiactl ]] || system_has_library libcuda.so.1; }

# locked NAME COMMAND…: runs COMMAND while no other process installs NAME.
locked() {
    mkdir -p "$tools"
    (
        flock 9
        "${@:2}" >&2 </dev/null
    ) 9>"$tools/$1.lock"
}

# install_once NAME RECIPE COMMAND…: runs COMMAND unless it has already succeeded for this RECIPE.
install_once() {
    is_installed "$1" "$2" || locked "$1" install_and_stamp "$@"
}

# Environments hold absolute paths, so one that has moved counts as missing.
is_installed() {
    [[ -d $tools/$1 && -f $tools/$1.stamp && $(<"$tools/$1.stamp") == "$tools $2" ]]
}

install_and_stamp() {
    local name=$1 recipe=$2
    shift 2
    if is_installed "$name" "$recipe"; then return; fi
    note "installing $name in $tools"
    "$@"
    printf '%s %s' "$tools" "$recipe" >"$tools/$name.stamp"
}

missing_system_packages() {
    has cc || echo build-essential
    has git || echo git
    has oclgrind || echo oclgrind
    has shellcheck || echo shellcheck
    [[ -e /etc/OpenCL/vendors/pocl.icd ]] || echo pocl-opencl-icd
    # PoCL's package does not depend on a loader.
    system_has_library libOpenCL.so.1 || echo ocl-icd-libopencl1
    # The stand-in for cuBLAS hands its arguments to the reference BLAS.
    system_has_library libblas.so.3 || echo libblas3
    if [[ ! -x $tools/python/bin/python ]] && ! has micromamba; then
        python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
    fi
}

apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    note "installing $*"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@"
}

install_system_packages() {
    local missing
    mapfile -t missing < <(missing_system_packages)
    ((${#missing[@]})) || return 0
    has apt-get || die "install your system's equivalent of these Debian packages: ${missing[*]}"
    locked apt apt_install "${missing[@]}"
}

conda_create() {
    local prefix=$1
    shift
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

pip_install() { "$tools/python/bin/python" -m pip install --quiet --root-user-action=ignore "$@"; }

# The tests use `ReadOnlyTensorWrapper`, which came with this release.
torch_version='>=2.14'
# Without MKL a single-row product is three times slower, which would flatter the benchmarks.
if [[ $(uname -m) == x86_64 ]]; then torch_build=cpu_mkl; else torch_build=cpu_generic; fi

create_python() {
    if has micromamba; then
        # conda-forge has a CPU build, where PyPI's brings 3 GB of CUDA libraries.
        conda_create "$tools/python" 'python>=3.12' pip "pytorch${torch_version}[build=$torch_build*]"
    else
        python3 -m venv --clear "$tools/python"
    fi
    pip_install "torch$torch_version" --requirement "$root/scripts/lib/requirements.txt"
}

install_tools() {
    has cargo || die "cargo is missing: install Rust with rustup"
    install_system_packages
    install_once python "torch$torch_version $torch_build $(<"$root/scripts/lib/requirements.txt")" create_python
}

# Debian 12's lavapipe cuts long loops short, so this needs conda-forge.
install_vulkan() {
    local wanted=('mesa-lavapipe>=26' vulkan-validation-layers libvulkan-loader glslang)
    install_once vulkan "${wanted[*]}" create_vulkan "${wanted[@]}"
}

create_vulkan() {
    conda_create "$tools/vulkan" "$@"
    # By its full path, so that the other libraries there stay off the search path.
    sed -i "s|\"libVkLayer|\"$tools/vulkan/lib/libVkLayer|" "$tools"/vulkan/share/vulkan/explicit_layer.d/*.json
}

# The peer of examples/gpt2. Only that needs it, so it has a folder of its own, put on the path here.
use_transformers() {
    local package='transformers>=5' installed
    install_tools
    installed=$("$tools/python/bin/python" -I -m pip list --format=freeze)
    install_once transformers "$package $("$tools/python/bin/python" --version) $installed" \
        create_transformers "$package" "$installed"
    export PYTHONPATH=$tools/transformers${PYTHONPATH:+:$PYTHONPATH}
}

# The folder's copies of packages hide the environment's, so they must be the same versions:
# a newer NumPy there stops Numba from loading.
create_transformers() {
    rm -rf "$tools/transformers"
    pip_install --target "$tools/transformers" --constraint <(echo "$2") "$1"
}

intel_opencl_packages=(intel-opencl-rt intel-cmplr-lib-rt)

# A second OpenCL runtime, which unlike PoCL has fp16. Its libraries land in `intel-opencl/lib`.
install_intel_opencl() {
    install_once intel-opencl "${intel_opencl_packages[*]}" \
        pip_install --ignore-installed --no-warn-script-location \
        --prefix "$tools/intel-opencl" "${intel_opencl_packages[@]}"
}

# install_rust VERSION TARGET…: another compiler, with `bin` in `$tools/oldest-rust`.
install_rust() {
    local version=$1 prefix=$tools/oldest-rust
    shift
    if has micromamba; then
        local std_packages=("${@/#/rust-std-}" "rust-std-$(rustc --print host-tuple)")
        conda_create "$prefix" --no-deps "rust=$version" "${std_packages[@]/%/=$version}"
    else
        rustup toolchain install "$version" --profile minimal --no-self-update "${@/#/--target=}"
        rm -rf "$prefix"
        ln -s "$(rustup run "$version" rustc --print sysroot)" "$prefix"
    fi
}

release=2eae9ad9cec017ce1398598ae0a45c06e14803ea
has_release() { git -C "$root" cat-file -e "$release^{commit}" 2>/dev/null; }

semver_checks_version=0.51.0

# Unoptimised, since that saves more on the one build than it costs in many runs.
install_semver_checks() {
    install_once semver-checks "$semver_checks_version" \
        cargo install --quiet --locked --force --debug --config profile.dev.debug=false \
        --root "$tools/semver-checks" "cargo-semver-checks@$semver_checks_version"
}

# Prints the folder that holds the source of this compiler's standard library.
rust_library_source() {
    local source=lib/rustlib/src/rust/library version
    if [[ -d $(rustc --print sysroot)/$source ]]; then
        echo "$(rustc --print sysroot)/$source"
        return
    fi
    has micromamba || die "the standard library's source is missing: run 'rustup component add rust-src'"
    version=$(rustc --version | cut -d' ' -f2)
    install_once rust-src "$version" conda_create "$tools/rust-src" --no-deps "rust-src=$version"
    echo "$tools/rust-src/$source"
}
