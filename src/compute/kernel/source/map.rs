//! The kernels of element-wise operations.

use super::element::{memory_type, store};
use super::text::{lines, unrolled};
use super::writer::{NAMES, Writer};
use crate::compute::kernel::class::{OUTPUT, SCATTERED_SLOTS};

/// Each thread stores one vector, or loops over what is left of a row.
pub(super) fn vector(w: &Writer<'_>) -> String {
    let (declare_result, bits) = w.vector(OUTPUT, "result");
    let value = store(w.stored(OUTPUT), &w.call(|track| w.loaded_element(track)));
    format!(
        "{open}
        if (count == WIDTH) {{
            {load}
            {declare_result}
            {compute}
            *(GLOBAL {bits}*)(out + at_out) = result.bits;
        }} else {{
            #pragma unroll 1
            {rest}
        }}
        }}",
        open = open_slot(w, "WIDTH"),
        load = w.load_vectors(),
        compute = unrolled("WIDTH", &format!("result.at[k] = {value};")),
        rest = element_loop(w),
    )
}

/// Each thread loops over one slot.
pub(super) fn looped(w: &Writer<'_>) -> String {
    format!("{}\n{}\n}}", open_slot(w, "p.width"), element_loop(w))
}

/// Each thread loads all its elements before it computes any, so that the loads overlap.
pub(super) fn scattered(w: &Writer<'_>) -> String {
    // An operand that is read is kept as its element, and the other tracks as their values.
    let is_read = |track| w.reads().any(|(_, read)| read == track);
    let elements = w
        .class
        .tracks()
        .filter(|&track| is_read(track))
        .map(|track| {
            let name = NAMES[track];
            (
                memory_type(w.stored(track)),
                format!("{name}_of"),
                format!("{name}[at_{name}]"),
            )
        });
    let counters = w.class.tracks().filter(|&track| track > OUTPUT);
    let counters = counters.map(|track| {
        (
            "i64",
            format!("{}_of", NAMES[track]),
            format!("at_{}", NAMES[track]),
        )
    });
    let target = ("i64", "target_of".to_owned(), "at_out".to_owned());
    let saved: Vec<_> = elements.chain(counters).chain([target]).collect();

    let rank = w.class.kept_rank;
    let for_each_slot = |body: String| {
        let guarded = format!(
            "const i64 slot = (group * {SCATTERED_SLOTS} + k) * GROUP_SIZE + (i64)THREAD;
            if (slot < p.kept_slots) {{\n{body}\n}}"
        );
        unrolled(SCATTERED_SLOTS, &guarded)
    };
    let value = store(
        w.stored(OUTPUT),
        &w.call(|track| format!("{}_of[k]", NAMES[track])),
    );
    lines([
        w.open_kernel(),
        lines(
            saved
                .iter()
                .map(|(ty, array, _)| format!("{ty} {array}[{SCATTERED_SLOTS}];")),
        ),
        for_each_slot(lines([
            w.coordinates("kept", rank, "slot"),
            w.kept_offsets("at", &format!("kept{}", rank - 1)),
            lines(
                saved
                    .iter()
                    .map(|(_, array, value)| format!("{array}[k] = {value};")),
            ),
        ])),
        for_each_slot(format!("out[target_of[k]] = {value};")),
        "}".to_owned(),
    ])
}

/// Opens the kernel and finds the thread's slot, which has `count` elements.
fn open_slot(w: &Writer<'_>, width: &str) -> String {
    format!(
        "{open}
        const i64 slot = group * GROUP_SIZE + (i64)THREAD;
        if (slot >= p.kept_slots) return;
        {coordinates}
        const i64 first = kept{inner} * {width};
        const i64 count = p.row_len - first < {width} ? p.row_len - first : {width};
        {offsets}",
        open = w.open_kernel(),
        coordinates = w.coordinates("kept", w.class.kept_rank, "slot"),
        inner = w.class.kept_rank - 1,
        offsets = w.kept_offsets("at", "first"),
    )
}

fn element_loop(w: &Writer<'_>) -> String {
    let value = store(w.stored(OUTPUT), &w.call(|track| w.element(track)));
    format!(
        "for (i64 k = 0; k < count; ++k) {{\n{} = {value};\n}}",
        w.element(OUTPUT)
    )
}
