//! How many calls may be under way, where only their results show how much memory they take.

use crate::{chain::evm::read::Read, model::table::Rows};

const BYTES_UNDER_WAY: usize = 32 << 20;
/// What a row is expected to take: at first the most that it can, and never too little, because the
/// next results may be longer.
const FIRST_GUESS: usize = 1 << 20;
const LEAST_GUESS: usize = 4 << 10;
/// The window moves on in so many steps.
const STEPS: usize = 4;

pub struct Window {
    /// `None` where the results' types keep them short.
    row_bytes: Option<usize>,
    under_way: usize,
}

impl Window {
    pub fn new(read: &Read) -> Self {
        let is_short = read.result_bytes().is_some();
        Self { row_bytes: (!is_short).then_some(FIRST_GUESS), under_way: 0 }
    }

    fn width(&self) -> usize {
        self.row_bytes.map_or(usize::MAX, |bytes| (BYTES_UNDER_WAY / bytes).max(STEPS))
    }

    /// How many questions to start next, if there is room for them.
    pub fn step(&self) -> Option<usize> {
        let step = self.width() / STEPS;
        (self.under_way + step <= self.width()).then_some(step)
    }

    pub fn start(&mut self, questions: usize) {
        self.under_way += questions;
    }

    pub fn end(&mut self, questions: usize, rows: &Rows) {
        self.under_way -= questions;
        let seen = rows.as_bytes().len().checked_div(rows.len());
        if let Some((guess, seen)) = self.row_bytes.as_mut().zip(seen) {
            *guess = seen.max(*guess / 4).max(LEAST_GUESS);
        }
    }
}
