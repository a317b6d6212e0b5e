use devbuf::prelude::*;
use std::time::Instant;
fn main() -> Result<()> {
    let d = OpenCl::new(0)?;
    let only = std::env::args().nth(1).unwrap_or_default();
    let time = |name: &str, reps: usize, f: &mut dyn FnMut() -> Result<()>| {
        if !name.contains(&only) {
            return;
        }
        f().unwrap();
        d.synchronize().unwrap();
        let mut best = f64::MAX;
        let all = Instant::now();
        while all.elapsed().as_secs_f64() < 0.25 {
            let t = Instant::now();
            for _ in 0..reps {
                f().unwrap();
            }
            d.synchronize().unwrap();
            best = best.min(t.elapsed().as_secs_f64() / reps as f64);
        }
        println!("{name}\t{:.1}", best * 1e6);
    };
    let mk = |s: &[usize]| {
        Buffer::from_slice(
            &d,
            &(0..s.iter().product::<usize>())
                .map(|i| (i % 1000) as f32 / 500.0)
                .collect::<Vec<_>>(),
        )?
        .into_shape(s)
        .map_err(Error::from)
    };
    for n in [2048usize, 1000] {
        let (x, z, mut y, bias) = (mk(&[n, n])?, mk(&[n, n])?, mk(&[n, n])?, mk(&[n])?);
        let t = |s: &str, f: &mut dyn FnMut() -> Result<()>| time(&format!("{s} {n}"), 1, f);
        t("map axpby", &mut || {
            x.zip_map_into(&z, &mut y, |x, z| x * 1.5 + z * 0.25)
        });
        t("map softplus", &mut || {
            x.zip_map_into(&z, &mut y, |x, z| ((x * 1.5).exp() + 0.5).ln() * z)
        });
        t("map bias", &mut || {
            x.zip_map_into(&bias, &mut y, |x, z| x + z)
        });
        t("map in place", &mut || y.map_in_place(|x| x * 0.5 + 1.0));
        t("map transposed", &mut || {
            x.zip_map_into(&z.view().transpose(), &mut y, |x, z| x + z)
        });
        t("map transposed exp", &mut || {
            z.view().transpose().map_into(&mut y, |z| z.exp())
        });
        t("map step", &mut || {
            x.view()
                .step_by(1, 2)?
                .map_into(&mut y.view_mut().step_by(1, 2)?, |x| x + 1.0)
        });
        t("sum", &mut || x.reduce(reduce::Sum).map(drop));
        t("sum dot", &mut || {
            x.zip_map_reduce(&z, reduce::Sum, |a, b| a * b).map(drop)
        });
        t("max", &mut || x.reduce(reduce::Max).map(drop));
        t("argmax", &mut || x.reduce(reduce::ArgMax).map(drop));
        t("product", &mut || x.reduce(reduce::Product).map(drop));
        t("sum axis0", &mut || x.sum_axis(0).map(drop));
        t("sum axis1", &mut || x.sum_axis(1).map(drop));
        t("argmin axis0", &mut || x.argmin_axis(0).map(drop));
        t("sum i32", &mut || {
            x.view().reinterpret::<i32>()?.reduce(reduce::Sum).map(drop)
        });
        t("copy transposed", &mut || {
            y.copy_from(&x.view().transpose())
        });
        t("copy rows", &mut || {
            y.view_mut()
                .slice(1, 4..)?
                .copy_from(&x.view().slice(1, ..n - 4)?)
        });
        t("copy odd rows", &mut || {
            y.view_mut()
                .slice(1, 1..)?
                .copy_from(&x.view().slice(1, ..n - 1)?)
        });
        t("copy reversed", &mut || y.copy_from(&x.view().reverse(1)?));
        t("copy step", &mut || {
            y.view_mut()
                .step_by(1, 2)?
                .copy_from(&x.view().step_by(1, 2)?)
        });
        t("fill rows", &mut || y.view_mut().slice(1, 1..)?.fill(1.0));
        let (a, mut b) = (
            Buffer::full(&d, &[n, n], 1u8)?,
            Buffer::full(&d, &[n, n], 1u8)?,
        );
        t("copy transposed u8", &mut || {
            b.copy_from(&a.view().transpose())
        });
        let (hwc, mut chw) = (mk(&[n, 512, 3])?, mk(&[3, n, 512])?);
        t("copy hwc-chw", &mut || {
            chw.copy_from(&hwc.view().permute(&[2, 0, 1])?)
        });
        t("map hwc-chw", &mut || {
            hwc.view()
                .permute(&[2, 0, 1])?
                .map_into(&mut chw, |x| x + 1.0)
        });
        let mut hwc = hwc;
        t("copy chw-hwc", &mut || {
            hwc.copy_from(&chw.view().permute(&[1, 2, 0])?)
        });
        t("map chw-hwc", &mut || {
            chw.view()
                .permute(&[1, 2, 0])?
                .map_into(&mut hwc, |x| x + 1.0)
        });
        t("sum short rows", &mut || hwc.sum_axis(2).map(drop));
        let (p, mut q) = (mk(&[n * 16, 4, 4])?, mk(&[n * 16, 4, 4])?);
        t("copy 4x4s", &mut || {
            q.copy_from(&p.view().permute(&[0, 2, 1])?)
        });
    }
    let (x, mut y, w) = (mk(&[32, 32])?, mk(&[32, 32])?, mk(&[65536])?);
    time("small map", 200, &mut || x.map_into(&mut y, |x| x * 2.0));
    time("small sum", 200, &mut || x.reduce(reduce::Sum).map(drop));
    time("small sum 65536", 50, &mut || {
        w.reduce(reduce::Sum).map(drop)
    });
    time("small copy", 200, &mut || {
        y.copy_from(&x.view().transpose())
    });
    let (x, mut y) = (mk(&[90, 90])?, mk(&[90, 90])?);
    time("small transposed costly map", 20, &mut || {
        x.view()
            .transpose()
            .map_into(&mut y, |x| x.sin().exp().tanh().pow(x))
    });
    Ok(())
}
