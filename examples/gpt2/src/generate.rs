//! The loop that adds one token at a time.

use std::fs::File;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use devbuf::ops::Random;
use devbuf::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::model::Gpt2;
use crate::options::Options;
use crate::sampler::Sampler;
use crate::source::Source;
use crate::text::Text;

pub fn generate<T: Float, D: Backend>(device: &D, options: &Options) -> Result<()> {
    let source = Source::new(&options.model)?;
    let config = Config::read(&source)?;
    let mut text = Text::new(&source, &options.prompt)?;
    let prompt = text.tokens.len();
    let capacity = config.positions_for(&text.tokens, options.tokens)?;
    let mut record = (options.logits.as_ref())
        .map(|path| File::create(path).with_context(|| format!("cannot write {}", path.display())))
        .transpose()?;
    let mut model = Gpt2::<T, D>::load(device, &Checkpoint::open(&source)?, &config, capacity)?;
    let mut sampler = Sampler {
        k: options.top_k.get(),
        temperature: options.temperature,
        random: Random::new(options.seed),
    };

    let mut steps = Vec::new();
    let mut unread = 0;
    for _ in 0..options.tokens {
        text.print()?;
        let started = Instant::now();
        let logits = model.read(&text.tokens[unread..])?;
        ensure!(
            logits.max()?.is_finite(),
            "the logits are not finite: a weight is not, or the model overflows {}",
            T::DTYPE
        );
        let token = sampler.choose(&logits)?;
        steps.push(started.elapsed());
        if let Some(file) = &mut record {
            file.write_all(bytemuck::cast_slice(&logits.to_vec()?))?;
        }
        if config.ends_text(token) {
            break;
        }
        unread = text.tokens.len();
        text.tokens.push(token);
    }
    text.finish()?;

    if let [first, rest @ ..] = &steps[..] {
        report("prompt", prompt, *first)?;
        report("decoding", rest.len(), rest.iter().sum())?;
    }
    Ok(())
}

fn report(phase: &str, tokens: usize, time: Duration) -> Result<()> {
    if tokens > 0 {
        let rate = tokens as f64 / time.as_secs_f64();
        writeln!(
            stderr(),
            "{phase}: {tokens} tokens, {rate:.2} tokens a second"
        )?;
    }
    Ok(())
}
