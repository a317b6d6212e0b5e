# shellcheck shell=bash
# What scripts/test and scripts/test-long share: running named stages, and sanitizer builds.

# shellcheck source=scripts/lib/install.sh
source "$(dirname "${BASH_SOURCE[0]}")/install.sh"

with_tools() { "$root/scripts/with-tools" "$@"; }

# For commands that load neither the extension nor a CUDA driver.
with_tools_unbuilt() { DEVBUF_SKIP_BUILD=python,cuda-sim with_tools "$@"; }

# For Rust tests, which never load the extension.
with_drivers() { DEVBUF_SKIP_BUILD=python with_tools "$@"; }

# The status of a stage that could not run here, and has said why.
skipped=77

# run_stages "ALL STAGES" [STAGE…]: calls `stage_STAGE` for each one named, or for all.
# A failed stage does not stop the others, so that one run shows everything that is wrong.
run_stages() {
    local all=$1 stage started status summary=() failed=0
    shift
    # shellcheck disable=SC2086 # The list is split on purpose.
    (($#)) || set -- $all
    for stage; do
        [[ " $all " == *" $stage "* ]] || die "there is no stage '$stage': choose from $all"
    done
    cd "$root" || exit
    install_tools
    for stage; do
        printf '\n=== %s\n' "$stage"
        started=$SECONDS
        # Not `stage || …`, which would turn off `set -e` inside the stage.
        set +e
        (
            set -e
            "stage_$stage"
        )
        status=$?
        set -e
        case $status in
        0) status=passed ;;
        "$skipped") status=skipped ;;
        *) status=FAILED failed=1 ;;
        esac
        summary+=("$stage" "$status" $((SECONDS - started)))
    done
    printf '\n=== summary\n'
    printf '%-13s %s in %d s\n' "${summary[@]}"
    return "$failed"
}

# Prints cargo's arguments for every test binary that runs the library. The one that only checks
# compiler messages is left out: a sanitizer or another driver has nothing to tell it.
runtime_test_targets() {
    local path name
    echo --lib
    for path in tests/*.rs tests/*/main.rs; do
        if [[ -f $path ]] && ! grep -q trybuild:: "$path"; then
            name=${path#tests/} name=${name%/main.rs}
            echo "--test=${name%.rs}"
        fi
    done
}

# PoCL's compiler replaces a thread's signal stack, which a sanitizer then fails to free. Some tests
# ask for more memory than exists, and expect an error.
# shellcheck disable=SC2034 # The scripts that source this one use it.
sanitizer_options=use_sigaltstack=0:allocator_may_return_null=1

# test_with_sanitizer NAME [CARGO_ARGUMENT…]
test_with_sanitizer() {
    local name=$1 targets
    shift
    mapfile -t targets < <(runtime_test_targets)
    # A folder of its own, since these flags would otherwise invalidate the ordinary build.
    with_drivers env RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=$name" DEVBUF_SANITIZER="$name" \
        cargo test --no-fail-fast --target "$(rustc --print host-tuple)" \
        --target-dir "$target/$name-sanitizer" "${targets[@]}" "$@"
}
