//! The text so far, as tokens and on standard output.

use std::io::{Write, stdout};

use anyhow::{Context, Error, Result};
use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};

use crate::source::Source;

pub struct Text {
    tokenizer: Tokenizer,
    pub tokens: Vec<u32>,
    printed_bytes: usize,
}

impl Text {
    pub fn new(source: &Source, prompt: &str) -> Result<Self> {
        let path = source.file("tokenizer.json")?;
        let tokenizer = tokenizers::from_file(&path)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let encoded = tokenizer.encode(prompt, &EncodeOptions::default()).wait();
        let tokens = encoded.map_err(Error::from_boxed)?[0].ids().to_vec();
        Ok(Self {
            tokenizer,
            tokens,
            printed_bytes: 0,
        })
    }

    /// Prints what is new, but for a character whose last bytes are in a token to come.
    pub fn print(&mut self) -> Result<()> {
        let text = self.decode()?;
        self.print_up_to(text.trim_end_matches(char::REPLACEMENT_CHARACTER))
    }

    /// Prints the rest, and ends the line.
    pub fn finish(mut self) -> Result<()> {
        self.print_up_to(&(self.decode()? + "\n"))
    }

    fn decode(&self) -> Result<String> {
        let options = DecodeOptions::keep_specials();
        let text = self.tokenizer.decode(&self.tokens, &options);
        text.map_err(Error::from_boxed)
    }

    fn print_up_to(&mut self, text: &str) -> Result<()> {
        let new = text.get(self.printed_bytes..).unwrap_or_default();
        self.printed_bytes += new.len();
        stdout().write_all(new.as_bytes())?;
        Ok(stdout().flush()?)
    }
}
