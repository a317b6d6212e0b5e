//! Vulkan against the same work written by hand, with ash and GLSL.

mod by_hand;

use std::time::Instant;

use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, fastest, measure, report, report_limit, report_skip};
use devbuf_vulkan::Vulkan;

use by_hand::{ByHand, Launch};

const THREADS: usize = 256;
/// The peer's sum is timed with each of these numbers of groups, and the best counts.
const SUM_GROUPS: [usize; 3] = [16, 128, 1024];

fn ramp(gpu: &Vulkan, len: usize) -> Result<Buffer<f32, Vulkan>> {
    Buffer::from_slice(
        gpu,
        &Vec::from_iter((0..len).map(|n| (n % 5) as f32 - 1.75)),
    )
}

fn map(gpu: &Vulkan, peer: &ByHand, len: usize, times: usize, target: f64) -> Result<()> {
    let (x, y) = (ramp(gpu, len)?, Buffer::full(gpu, &[len], 2.0)?);
    let (mut ours, theirs) = (Buffer::zeros(gpu, &[len])?, Buffer::zeros(gpu, &[len])?);
    let launches = ["map.comp", "map_by_address.comp"].map(|shader| Launch {
        pipeline: peer.compile(shader),
        set: peer.bind([&x, &y, &theirs]),
        groups: (len / 4).div_ceil(THREADS),
        arguments: [len as u32 / 4, 2f32.to_bits(), 3f32.to_bits(), 0],
        addresses: [&x, &y, &theirs].map(|buffer| peer.address(buffer)),
    });
    // SAFETY: the buffers outlive the timing, and have these lengths.
    let run = |launch: &[Launch]| unsafe { peer.run(launch, times) }.expect("the device works");
    let [time, bound, by_address] = measure([
        Contender::new("devbuf", || {
            let queued = (0..times)
                .try_for_each(|_| x.zip_map_into(&y, &mut ours, |x, y| x * 2.0 + y * 3.0));
            queued.and(gpu.synchronize()).expect("the device works");
        }),
        Contender::new("GLSL", || run(&launches[..1])),
        Contender::new("GLSL, by address", || run(&launches[1..])),
    ]);
    assert!(ours.to_vec()? == theirs.to_vec()?, "the results differ");
    let work = format!("Vulkan: {times} of a*x + b*y, {len} elements");
    report(&work, time, bound, Target::Faster(target));
    report(
        &format!("{work}, by address"),
        time,
        by_address,
        Target::None,
    );
    Ok(())
}

fn sum(gpu: &Vulkan, peer: &ByHand, len: usize) -> Result<()> {
    let (x, pipeline) = (ramp(gpu, len)?, peer.compile("sum.comp"));
    let (partial, total) = (
        Buffer::zeros(gpu, &[SUM_GROUPS[2]])?,
        Buffer::zeros(gpu, &[1])?,
    );
    let [few, some, many] = SUM_GROUPS.map(|groups| {
        let stages = [(&x, len, &partial, groups), (&partial, groups, &total, 1)];
        let launches = stages.map(|(from, len, to, groups)| Launch {
            pipeline,
            set: peer.bind([from, from, to]),
            groups,
            arguments: [len as u32 / 4, 0, 0, 0],
            addresses: [0; 3],
        });
        Contender::new("GLSL", move || {
            // SAFETY: the buffers outlive the timing, and have these lengths.
            unsafe { peer.run(&launches, 1) }.expect("the device works")
        })
    });
    let ours = || {
        x.reduce(reduce::Sum)
            .and_then(|_| gpu.synchronize())
            .expect("the device works")
    };
    let [time, peers @ ..] = measure([Contender::new("devbuf", ours), few, some, many]);
    assert!(
        (x.sum()? / total.to_vec()?[0] - 1.0).abs() < 1e-4,
        "the results differ"
    );
    report(
        &format!("Vulkan: sum, {len} elements"),
        time,
        fastest(peers),
        Target::Faster(0.9),
    );
    Ok(())
}

fn first_launches(gpu: &Vulkan) -> Result<()> {
    let x = ramp(gpu, 1000)?;
    let time = |name: &str, work: &dyn Fn() -> Result<()>| {
        let start = Instant::now();
        work().and(gpu.synchronize())?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        report_limit(
            &format!("Vulkan: the first launch of {name}"),
            milliseconds,
            200.0,
            "ms",
        );
        Ok::<_, Error>(())
    };
    time("a map", &|| x.map(|x| x * x + 1.0).map(drop))?;
    time("softplus", &|| x.map(|x| (x.exp() + 1.0).ln()).map(drop))?;
    time("sin", &|| x.map(|x| x.sin()).map(drop))?;
    time("a sum", &|| x.sum().map(drop))
}

fn main() -> Result<()> {
    // SAFETY: there is no other thread yet. A kernel that Mesa kept on disk would not be compiled.
    unsafe { std::env::set_var("MESA_SHADER_CACHE_DISABLE", "true") };
    let Ok(gpu) = Vulkan::new(0).inspect_err(|error| report_skip("Vulkan", &error.to_string()))
    else {
        return Ok(());
    };
    first_launches(&gpu)?;
    let peer = ByHand::new(&gpu).expect("the device works");
    for len in [1 << 24, 3_000_004] {
        map(&gpu, &peer, len, 1, 0.9)?;
        sum(&gpu, &peer, len)?;
    }
    map(&gpu, &peer, 256, 1000, 0.8)?;
    map(&gpu, &peer, 1000, 1000, 0.8)
}
