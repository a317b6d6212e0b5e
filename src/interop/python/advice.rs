//! Advice that a Python caller can follow, in place of the Rust call that an error recommends.

const COPY: &str = "pass a copy, such as np.array(x) or a tensor's clone()";
const PACK: &str = "pass a contiguous array, such as np.ascontiguousarray(x) or x.contiguous()";
const NOT_IN_PLACE: &str = "this function cannot take it without a copy";

/// How a message ends, and the advice that replaces what follows its last "; ".
const REWORDED: &[(&str, &str)] = &[
    ("Buffer::copy_from_dlpack copies it", COPY),
    ("or call copy_from_dlpack", COPY),
    ("deep_copy aligns it", COPY),
    ("to_contiguous makes a writable copy", COPY),
    ("pass it with arg_with_offset", COPY),
    ("its memory; call to_contiguous first", NOT_IN_PLACE),
    ("call to_contiguous first", PACK),
    ("its elements; to_device copies it", PACK),
    ("to_device copies it", NOT_IN_PLACE),
    ("host_array()?.to_owned() copies it", NOT_IN_PLACE),
    ("call to_device first", "np.array(x) copies it to cpu"),
    ("use transfer_from", "move both to one device first"),
    ("for_tensor makes a device that fits", "create it there"),
    ("import this one on OpenCl", "allocate it with clSVMAlloc"),
    ("visit_among takes other lists", "choose another device"),
    ("load_any takes any type", "save it as that type"),
    ("use OpenCl", "choose another device"),
];

pub(super) fn for_python(message: String) -> String {
    let advice = REWORDED.iter().find(|(rust, _)| message.ends_with(rust));
    match (message.rsplit_once("; "), advice) {
        (Some((fact, _)), Some((_, advice))) => format!("{fact}; {advice}"),
        _ => message,
    }
}
