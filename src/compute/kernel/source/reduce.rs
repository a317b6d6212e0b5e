//! The kernels of reductions.
//!
//! Each output is shared among the `lanes` threads of a group, and perhaps among several groups,
//! its splits. A thread folds its share, and a tree in local memory joins the lanes. With splits,
//! the groups store partial results, and a second launch of the same kernel joins those. No step
//! depends on which thread runs first.

use super::element::{extremes, from_bits, store, to_bits, value_type};
use super::text::{lines, unrolled};
use super::value::Arithmetic;
use super::writer::{NAMES, Writer};
use crate::compute::ir::{BinaryOp, ReduceOp, Type};
use crate::compute::kernel::class::{Form, OUTPUT, POSITION, carries_exponent, reports_position};

/// The most values that are added one after another without compensation.
const RUN: usize = 16;

/// Kahan's sum, whose error does not grow with a thread's share. Once the total is not finite
/// there is nothing to correct, and the correction would turn an infinity into NaN.
const COMPENSATED_ABSORB: &str = "
FUNCTION void absorb(Partial* total, Partial* excess, Partial part) {
    const Partial corrected = part - *excess;
    const Partial sum = *total + corrected;
    const Partial error = (sum - *total) - corrected;
    *excess = error - error == 0 ? error : 0;
    *total = sum;
}";

fn is_compensated(w: &Writer<'_>, op: ReduceOp) -> bool {
    op == ReduceOp::Sum && w.program.output().is_float()
}

/// Defines `Partial`, `identity` and `combine`.
pub(super) fn functions(w: &Writer<'_>, op: ReduceOp) -> String {
    let ty = w.program.output().computed();
    let name = value_type(ty);
    let (least, greatest) = extremes(ty);
    let (identity, combine) = match op {
        // Adding +0 would change a -0.
        ReduceOp::Sum if ty.is_float() => (format!("({name})-0.0f"), BinaryOp::Add),
        ReduceOp::Product if carries_exponent(op, ty) => return scaled_product_functions(w),
        ReduceOp::Sum => ("0".to_owned(), BinaryOp::Add),
        ReduceOp::Product => ("1".to_owned(), BinaryOp::Mul),
        ReduceOp::Min => (greatest, BinaryOp::Min),
        ReduceOp::Max => (least, BinaryOp::Max),
        ReduceOp::ArgMin => return choosing_functions(w, &greatest, "<"),
        ReduceOp::ArgMax => return choosing_functions(w, &least, ">"),
    };
    format!(
        "typedef {name} Partial;
        FUNCTION Partial identity() {{\nreturn {identity};\n}}
        FUNCTION Partial combine(Partial a, Partial b) {{\nreturn {};\n}}{}",
        Arithmetic {
            dialect: w.dialect,
            ty
        }
        .binary(combine, "a", "b"),
        if is_compensated(w, op) {
            COMPENSATED_ABSORB
        } else {
            ""
        },
    )
}

/// A product of floats keeps its exponent apart, so that only the final result can leave the range.
///
/// A fraction is from a half up to 1, or else is a zero, an infinity or NaN, whatever the exponent.
fn scaled_product_functions(w: &Writer<'_>) -> String {
    let (dialect, ty) = (w.dialect, w.program.output().computed());
    let (name, arithmetic) = (value_type(ty), Arithmetic { dialect, ty });
    // Where the exponent's field is. `frexp` would find it, but Oclgrind cannot run that here.
    let (word, shift, full) = match ty {
        Type::F32 => ("u32", 23, 0xff),
        _ => ("u64", 52, 0x7ff),
    };
    format!(
        "typedef struct {{ i64 exponent; {name} fraction; }} Partial;
        FUNCTION Partial scaled({name} fraction, i64 exponent) {{
            const Partial made = {{ exponent, fraction }};
            return made;
        }}
        FUNCTION Partial factor({name} value) {{
            const bool is_tiny = value > -1e-30f && value < 1e-30f;
            const {name} normal = is_tiny ? value * 18446744073709551616.0f : value;
            const {word} bits = {bits}, field = bits >> {shift} & {full};
            const {word} halved = bits ^ (field ^ {half}) << {shift};
            return scaled(field == 0 || field == {full} ? normal : {fraction}, (i64)field - {half} - (is_tiny ? 64 : 0));
        }}
        FUNCTION Partial identity() {{\nreturn scaled(0.5f, 1);\n}}
        FUNCTION Partial combine(Partial a, Partial b) {{
            const {name} product = a.fraction * b.fraction;
            const bool is_small = {size} < 0.5f;
            return scaled(is_small ? product + product : product, a.exponent + b.exponent - is_small);
        }}
        FUNCTION {name} unscaled(Partial a) {{
            const int exponent = (int)(a.exponent < -1100 ? -1100 : a.exponent > 1100 ? 1100 : a.exponent);
            return {ldexp};
        }}",
        bits = to_bits(ty, "normal"),
        fraction = from_bits(ty, "halved"),
        half = full / 2 - 1,
        size = arithmetic.library("fabs", "product"),
        ldexp = arithmetic.library("ldexp", "a.fraction, exponent"),
    )
}

/// Ties go to the lower position, so the order of combining does not matter.
fn choosing_functions(w: &Writer<'_>, worst: &str, better: &str) -> String {
    let ty = w.program.output();
    let name = value_type(ty);
    let if_nan = match ty.is_float() {
        true => "a.value != a.value ? b.value == b.value || is_first : ",
        false => "",
    };
    format!(
        "typedef struct {{ i64 position; {name} value; }} Partial;
        FUNCTION Partial candidate({name} value, i64 position) {{
            const Partial made = {{ position, value }};
            return made;
        }}
        FUNCTION Partial identity() {{\nreturn candidate({worst}, {last});\n}}
        FUNCTION Partial combine(Partial a, Partial b) {{
            const bool is_first = a.position < b.position;
            const bool wins = {if_nan}a.value {better} b.value || (a.value == b.value && is_first);
            return candidate(wins ? a.value : b.value, wins ? a.position : b.position);
        }}",
        last = i64::MAX,
    )
}

pub(super) fn kernel(w: &Writer<'_>, op: ReduceOp) -> String {
    let r = Reduction {
        w,
        op,
        is_rows: matches!(w.class.form, Form::Rows(_)),
    };
    let (declare_excess, clear_excess) = match is_compensated(w, op) {
        true => (", excess[WIDTH]", "excess[k] = 0;"),
        false => ("", ""),
    };
    format!(
        "{open}
        {place}
        Partial total[WIDTH]{declare_excess};
        {clear}
        if (is_active && p.partials > 0) {{
            {fold_partials}
        }} else if (is_active) {{
            {fold_slots}
            {fold_row_ends}
        }}
        {join}
        if (is_active && lane == 0) {{
            {finish}
        }}
        }}",
        open = w.open_kernel(),
        place = r.place(),
        clear = unrolled("WIDTH", &format!("total[k] = identity();\n{clear_excess}")),
        fold_partials = r.fold_partials(),
        fold_slots = r.fold_slots(),
        fold_row_ends = if r.is_rows {
            r.fold_row_ends()
        } else {
            String::new()
        },
        join = r.join(),
        finish = r.finish(),
    )
}

struct Reduction<'a> {
    w: &'a Writer<'a>,
    op: ReduceOp,
    is_rows: bool,
}

impl Reduction<'_> {
    /// How many outputs a thread works on.
    fn outputs(&self) -> usize {
        if self.is_rows { 1 } else { self.w.class.width }
    }

    /// The offset of the thread's output number `k`.
    fn output_offset(&self) -> String {
        match self.is_rows {
            true => "base_out".to_owned(),
            false => format!("base_out + {}", self.w.along_slot(OUTPUT, "k")),
        }
    }

    /// Finds the thread's lane, split and outputs. `base_NAME` is a track's value there.
    fn place(&self) -> String {
        let rank = self.w.class.kept_rank;
        let inner = format!("kept{}", rank - 1);
        // Neighbouring threads differ in whichever of the two moves through neighbouring memory.
        let (lane_gap, lane, member) = match self.is_rows {
            true => ("1", "thread & (lanes - 1)", "thread >> p.lane_bits"),
            false => ("members", "thread / members", "thread & (members - 1)"),
        };
        // The last slot of columns is moved back to be whole, and so repeats some of the one before.
        let first = match self.is_rows {
            true => inner,
            false => {
                format!("{inner} * WIDTH < p.row_len - WIDTH ? {inner} * WIDTH : p.row_len - WIDTH")
            }
        };
        format!(
            "const u32 thread = (u32)THREAD;
            const u32 lanes = 1u << p.lane_bits, members = GROUP_SIZE >> p.lane_bits;
            const u32 lane = {lane}, lane_gap = {lane_gap};
            const i64 split = group & (((i64)1 << p.split_bits) - 1);
            const i64 wanted = (group >> p.split_bits) * members + ({member});
            const bool is_active = wanted < p.kept_slots;
            const i64 slot = is_active ? wanted : 0;
            {}
            const i64 first = {first};
            {}",
            self.w.coordinates("kept", rank, "slot"),
            self.w.kept_offsets("base", "first"),
        )
    }

    /// Adds `part` to the thread's total number `k`.
    fn absorb(&self, k: &str, part: &str) -> String {
        match is_compensated(self.w, self.op) {
            true => format!("absorb(&total[{k}], &excess[{k}], {part});"),
            false => format!("total[{k}] = combine(total[{k}], {part});"),
        }
    }

    /// The `Partial` of element `k` alone.
    fn single(&self, current: impl Fn(usize) -> String) -> String {
        let value = self.w.call(&current);
        match reports_position(self.op) {
            true => format!("candidate({value}, {})", current(POSITION)),
            false if carries_exponent(self.op, self.w.program.output()) => {
                format!("factor({value})")
            }
            false => value,
        }
    }

    /// Declares `at_NAME` at the reduced coordinates, with `last` as the innermost.
    fn offsets(&self, last: &str) -> String {
        let class = self.w.class;
        lines(
            class
                .tracks()
                .filter(|&track| track != OUTPUT)
                .map(|track| {
                    let distance = self.w.distance(track, "reduced", class.reduced_rank, last);
                    format!("const i64 at_{0} = base_{0} + {distance};", NAMES[track])
                }),
        )
    }

    fn fold_partials(&self) -> String {
        let partial = format!("partials[j * p.outputs + {}]", self.output_offset());
        format!(
            "for (i64 j = lane; j < p.partials; j += lanes) {{\n{}\n}}",
            unrolled(self.outputs(), &self.absorb("k", &partial)),
        )
    }

    /// Folds the lane's share of the whole slots in its split.
    fn fold_slots(&self) -> String {
        let (w, rank) = (self.w, self.w.class.reduced_rank);
        let scale = if self.is_rows { " * WIDTH" } else { "" };
        let single = self.single(|track| w.loaded_element(track));
        let visit = |results: &str| {
            lines([
                w.coordinates("reduced", rank, "j"),
                self.offsets(&format!("reduced{}{scale}", rank - 1)),
                w.load_vectors(),
                unrolled(
                    "WIDTH",
                    &format!("{results}[k] = combine({results}[k], {single});"),
                ),
            ])
        };
        let run = |results| {
            format!(
                "for (int n = 0; n < run; ++n, j += lanes) {{\n{}\n}}",
                visit(results)
            )
        };
        let fold_run = match is_compensated(w, self.op) {
            true => lines([
                "Partial part[WIDTH];".to_owned(),
                unrolled("WIDTH", "part[k] = identity();"),
                run("part"),
                unrolled("WIDTH", &self.absorb("k", "part[k]")),
            ]),
            false => run("total"),
        };
        // The inner loop is counted so that a compiler can unroll it and overlap its loads.
        format!(
            "const i64 begin = split * p.split_slots;
            const i64 end = p.reduced_slots - begin < p.split_slots ? p.reduced_slots : begin + p.split_slots;
            for (i64 j = begin + lane; j < end;) {{
                const i64 left = ((end - j - 1) >> p.lane_bits) + 1;
                const int run = left < {RUN} ? (int)left : {RUN};
                {fold_run}
            }}"
        )
    }

    /// Folds the elements after the last whole slot of each row.
    fn fold_row_ends(&self) -> String {
        format!(
            "const i64 rest = p.row_len - p.row_slots * WIDTH;
            for (i64 row = split * lanes + lane; rest > 0 && row < p.reduced_rows; row += (i64)lanes << p.split_bits) {{
                {}
                {}
                #pragma unroll 1
                for (i64 k = 0; k < rest; ++k) {{
                    {}
                }}
            }}",
            self.w.coordinates("reduced", self.w.class.reduced_rank - 1, "row"),
            self.offsets("p.row_slots * WIDTH"),
            self.absorb("0", &self.single(|track| self.w.element(track))),
        )
    }

    /// Leaves the group's result for each output in the totals of lane 0.
    fn join(&self) -> String {
        let outputs = self.outputs();
        let halvings = (outputs.ilog2()..self.w.class.width.ilog2())
            .rev()
            .map(|bits| {
                let count = 1 << bits;
                unrolled(
                    count,
                    &format!("total[k] = combine(total[k], total[k + {count}]);"),
                )
            });
        let within_thread = lines(halvings);
        if !self.w.has_lanes {
            return within_thread;
        }
        // Each lane hands its totals over once, so no cell is written twice and one barrier will do.
        format!(
            "{within_thread}
            SHARED Partial handed[{outputs}][GROUP_SIZE];
            for (u32 reach = lanes >> 1; reach > 0; reach >>= 1) {{
                if (lane >= reach && lane < 2 * reach) {{
                    {}
                }}
                BARRIER;
                if (lane < reach) {{
                    {}
                }}
            }}",
            unrolled(outputs, "handed[k][thread] = total[k];"),
            unrolled(
                outputs,
                "total[k] = combine(total[k], handed[k][thread + reach * lane_gap]);"
            ),
        )
    }

    fn finish(&self) -> String {
        let (offset, ty) = (self.output_offset(), self.w.program.output());
        let result = match reports_position(self.op) {
            true => "total[k].position".to_owned(),
            false if carries_exponent(self.op, ty) => store(ty, "unscaled(total[k])"),
            false => store(ty, "total[k]"),
        };
        let skip_repeats = match self.is_rows {
            true => String::new(),
            false => format!(
                "if (first + k < kept{} * WIDTH) continue;",
                self.w.class.kept_rank - 1
            ),
        };
        let body = format!(
            "{skip_repeats}
            if (p.split_bits > 0) {{
                partials[split * p.outputs + {offset}] = total[k];
            }} else {{
                out[{offset}] = {result};
            }}"
        );
        unrolled(self.outputs(), &body)
    }
}
