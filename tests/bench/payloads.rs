//! Orders as JSON: fixed keys, a small vocabulary, and random numbers and ids, so that they
//! compress about as real events do.

use std::fmt::Write;

const WORDS: [&str; 12] = [
    "tea",
    "coffee",
    "scones",
    "jam",
    "mochi",
    "bagels",
    "honey",
    "cocoa",
    "oat milk",
    "rye bread",
    "lemons",
    "figs",
];

pub struct Orders {
    random: fastrand::Rng,
    number: u64,
}

impl Orders {
    pub fn new() -> Self {
        Self { random: fastrand::Rng::with_seed(1), number: 0 }
    }

    /// The next order, of exactly `bytes`, which must be 100 or more.
    pub fn next(&mut self, bytes: usize) -> String {
        let Self { random, number } = self;
        *number += 1;
        let mut json = format!(
            r#"{{"order":{number},"customer":"{:016x}","total":{}.{:02},"items":["#,
            random.u64(..),
            random.u32(..900),
            random.u8(..100)
        );
        while json.len() + 130 < bytes {
            let (sku, name, count, cents) = (
                random.u32(..),
                WORDS[random.usize(..WORDS.len())],
                random.u8(1..9),
                random.u32(..9999),
            );
            let comma = if json.ends_with('[') { "" } else { "," };
            write!(json, r#"{comma}{{"sku":"{sku:08x}","name":"{name}","quantity":{count},"unit_price_cents":{cents},"trace":"{:012x}"}}"#, random.u64(..1 << 48)).unwrap();
        }
        json += r#"],"note":""#;
        while json.len() < bytes {
            json += WORDS[random.usize(..WORDS.len())];
            json += " ";
        }
        json.truncate(bytes - 2);
        json + "\"}"
    }
}
