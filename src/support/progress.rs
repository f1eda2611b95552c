//! How far a chain has come and how fast, for people: a bar on a terminal, a line now and then
//! elsewhere.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use tracing::info;

use super::logging::BARS;

pub const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// Rates are taken over this long.
const WINDOW: Duration = Duration::from_secs(10);
/// A chain this close to its target is at the tip.
const NEAR: u64 = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub first: u64,
    pub height: Option<u64>,
    /// The head, or the end of the range.
    pub target: Option<u64>,
    /// Stored so far, where that is known.
    pub rows: Option<u64>,
    pub note: Option<String>,
}

impl Reading {
    pub fn is_caught_up(&self) -> bool {
        self.height
            .zip(self.target)
            .is_some_and(|(height, target)| height.saturating_add(NEAR) >= target)
    }

    pub fn ratio(&self) -> f64 {
        let done = |number: u64| (number + 1).saturating_sub(self.first) as f64;
        self.height
            .zip(self.target)
            .map_or(0.0, |(height, target)| (done(height) / done(target).max(1.0)).min(1.0))
    }
}

pub struct Meter {
    chain: String,
    bar: ProgressBar,
    /// False where a parent process shows the progress.
    shown: bool,
    samples: VecDeque<(Instant, Reading)>,
    logged: (Instant, Reading),
}

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub blocks_per_second: f64,
    pub rows_per_second: f64,
    pub eta: Option<Duration>,
}

impl Meter {
    pub fn new(chain: &str, shown: bool) -> Self {
        let style =
            ProgressStyle::with_template("{prefix:.bold} {bar:24} {percent:>3}% {wide_msg}")
                .expect("a valid template");
        let bar = BARS.add(ProgressBar::new(1000).with_style(style).with_prefix(chain.to_owned()));
        Self {
            chain: chain.into(),
            bar,
            shown,
            samples: VecDeque::new(),
            logged: (Instant::now(), Reading::default()),
        }
    }

    pub fn show(&mut self, reading: Reading) -> Pace {
        self.samples.retain(|(at, old)| {
            at.elapsed() < WINDOW && old.height.is_some() && old.height <= reading.height
        });
        let pace = self.pace(&reading);
        let words = describe(&reading, pace);
        if self.shown
            && BARS.is_hidden()
            && self.logged.0.elapsed() >= LINE_INTERVAL
            && self.logged.1 != reading
        {
            info!(chain = %self.chain, "{words}");
            self.logged = (Instant::now(), reading.clone());
        }
        self.bar.set_position((reading.ratio() * 1000.0) as u64);
        self.bar.set_message(words);
        self.samples.push_back((Instant::now(), reading));
        pace
    }

    fn pace(&self, now: &Reading) -> Pace {
        let Some((at, then)) = self.samples.front() else { return Pace::default() };
        let rate = |now: Option<u64>, then: Option<u64>| {
            now.unwrap_or(0).saturating_sub(then.unwrap_or(0)) as f64 / at.elapsed().as_secs_f64()
        };
        let blocks_per_second = rate(now.height, then.height);
        let eta = match now.target.unwrap_or(0).saturating_sub(now.height.unwrap_or(0)) {
            0 => Some(Duration::ZERO),
            left => Duration::try_from_secs_f64(left as f64 / blocks_per_second).ok(),
        };
        Pace { blocks_per_second, rows_per_second: rate(now.rows, then.rows), eta }
    }
}

fn describe(reading: &Reading, pace: Pace) -> String {
    let count = |number: f64| HumanCount(number.round() as u64);
    let Some(height) = reading.height else {
        return reading.note.clone().unwrap_or_else(|| {
            match reading.target.filter(|&head| head < reading.first) {
                Some(head) => {
                    format!(
                        "waiting for block {}: the chain is at {}",
                        HumanCount(reading.first),
                        HumanCount(head)
                    )
                }
                None => "waiting for the first block".into(),
            }
        });
    };
    let mut words = format!("block {}", HumanCount(height));
    if let Some(note) = &reading.note {
        return format!("{words}: {note}");
    } else if reading.is_caught_up() {
        words += ", caught up";
    } else {
        words.extend(reading.target.map(|target| format!(" of {}", HumanCount(target))));
        words += &format!(", {} blocks/s", count(pace.blocks_per_second));
    }
    words.extend(reading.rows.map(|_| format!(", {} rows/s", count(pace.rows_per_second))));
    words.extend(
        pace.eta
            .filter(|_| !reading.is_caught_up())
            .map(|eta| format!(", ETA {:#}", HumanDuration(eta))),
    );

    words
}

/// A line among the bars, for as long as it is held.
pub struct Caption(ProgressBar);

impl Caption {
    /// `None` unless a person is watching.
    pub fn new() -> Option<Self> {
        let style = ProgressStyle::with_template("{wide_msg}").expect("a valid template");
        (!BARS.is_hidden()).then(|| Self(BARS.add(ProgressBar::new(0).with_style(style))))
    }

    pub fn show(&self, words: String) {
        self.0.set_message(words);
    }
}
