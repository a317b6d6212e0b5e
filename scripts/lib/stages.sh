# shellcheck shell=bash
# What scripts/test and scripts/test-long share: running named stages, and the tests against NumPy.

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

# test_against_numpy [PYTEST_ARGUMENT…]
test_against_numpy() {
    local folder=$target/debug/ops-python
    with_tools_unbuilt cargo build --package ops-python --package autograd
    mkdir -p "$folder"
    ln -sf ../libdevbuf_ops.so "$folder/devbuf_ops.abi3.so"
    DEVBUF_AUTOGRAD=$target/debug/autograd PYTHONPATH=$folder with_drivers python -m pytest tests/numpy "$@"
}
