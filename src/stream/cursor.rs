//! Where a receiver stands, and what a fork means for it. In block numbers, -1 is before the first.

use std::fmt;

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Nothing up to this block is sent, whatever forks there are.
    pub floor: i64,
    /// All up to this block has been delivered, or had no row.
    pub position: i64,
    /// The receiver may hold rows up to this block.
    pub sent: i64,
    /// The last block of a message that may have arrived. Its repeat must end there too.
    pub pending: Option<i64>,
    /// The last fork that all this accounts for.
    pub fork: i64,
}

/// The forks after a cursor's.
#[derive(Clone, Copy, Debug)]
pub struct Forks {
    /// The lowest block that one of them has kept.
    pub kept: i64,
    /// The highest block that one of them has taken back.
    pub top: i64,
    pub last: i64,
}

impl Cursor {
    /// Without a first block, what replaces blocks up to `head` is news too.
    pub fn new(first: Option<u64>, head: i64, fork: i64) -> Self {
        let floor = first.map(|first| first as i64 - 1);
        Self {
            floor: floor.unwrap_or(-1),
            position: floor.unwrap_or(head),
            sent: -1,
            pending: None,
            fork,
        }
    }

    /// The cursor to go on with, and the rollback that must be delivered first.
    pub(super) fn past(self, Forks { kept, top, last }: Forks) -> (Self, Option<i64>) {
        // A cursor may wait ahead of a backfill, whose forks are then none of its business.
        let is_reached = top >= self.position || kept < self.sent;
        let position =
            if is_reached { self.position.min(kept).max(self.floor) } else { self.position };
        match self.pending {
            None if kept >= self.sent => (Self { position, fork: last, ..self }, None),
            // The repeat's id rests on the fork.
            Some(_) if kept >= self.sent => (self, None),
            pending => {
                // What is left of an unconfirmed message comes again under another id.
                let sent = if pending.is_some() { kept.min(self.position) } else { kept };
                (Self { position, sent, pending: None, fork: last, ..self }, Some(sent))
            }
        }
    }

    /// While the blocks up to `last` are on their way.
    pub(super) fn sending(self, last: i64) -> Self {
        Self { sent: self.sent.max(last), pending: Some(last), ..self }
    }

    /// Once they have arrived.
    pub(super) fn delivered(self, last: i64) -> Self {
        Self { position: last, sent: last, pending: None, ..self }
    }

    /// Where they had no row.
    pub(super) fn passed(self, last: i64) -> Self {
        Self { position: last, pending: None, ..self }
    }
}

/// As the id of an event, whose repeat need not end where it did.
impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}_{}", self.position, self.sent, self.floor, self.fork)
    }
}

impl Cursor {
    pub fn parse(id: &str) -> Option<Self> {
        let number = |text: &str| text.parse().ok().filter(|it| (-1..i64::MAX).contains(it));
        let (position, sent, floor, fork) = id.split('_').map(number).collect_tuple()?;
        Some(Self { floor: floor?, position: position?, sent: sent?, pending: None, fork: fork? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fork_moves_a_start_that_it_has_reached_unless_that_was_asked_for() {
        let next =
            |cursor: Cursor, top| cursor.past(Forks { kept: 10, top, last: 1 }).0.position + 1;
        let (at_head, asked) = (Cursor::new(None, 50, 0), Cursor::new(Some(51), 0, 0));
        assert_eq!([next(at_head, 50), next(at_head, 20), next(asked, 60)], [11, 51, 51]);
        assert_eq!(next(Cursor { sent: 18, ..at_head }, 20), 11);
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn an_id_is_refused_or_is_that_of_its_cursor(id in "(-?[1-9][0-9]{0,19}_){2,4}[1-9]") {
            prop_assert!(Cursor::parse(&id).is_none_or(|cursor| cursor.to_string() == id && cursor.position < i64::MAX));
        }

        /// Each block has at most one row, which is the turn in which it was mined.
        #[test]
        fn a_receiver_ends_up_equal_to_the_chain(turns in prop::collection::vec((0..6u8, 0..5usize), 0..60)) {
            let (mut chain, mut forks) = (Vec::<Option<usize>>::new(), vec![-1]);
            let (mut cursor, mut held) = (Cursor::new(None, -1, 0), Vec::<(i64, usize)>::new());
            let calm = std::iter::repeat_n((5, 1000), 3);
            for (turn, (what, size)) in turns.into_iter().chain(calm).enumerate() {
                if what < 2 {
                    chain.extend((0..size).map(|at| (at % 3 > 0).then_some(turn)));
                    continue;
                } else if what == 2 {
                    chain.truncate(chain.len().saturating_sub(size));
                    forks.push(chain.len() as i64 - 1);
                    continue;
                }
                let (arrives, is_confirmed) = (what > 3, what > 4);
                let kept = forks[cursor.fork as usize + 1..].iter().copied().min();
                let last = forks.len() as i64 - 1;
                let (next, rollback) = kept.map_or((cursor, None), |kept| cursor.past(Forks { kept, top: i64::MAX, last }));
                if let Some(to) = rollback {
                    held.retain(|row| !arrives || row.0 <= to);
                    cursor = if is_confirmed { next } else { cursor };
                    continue;
                }
                let to = next.pending.unwrap_or((next.position + size as i64).min(chain.len() as i64 - 1));
                let rows: Vec<_> = (next.position + 1..=to).filter_map(|at| Some((at, chain[at as usize]?))).collect();
                cursor = match is_confirmed {
                    _ if rows.is_empty() => next.passed(to),
                    true => next.delivered(to),
                    false => next.sending(to),
                };
                if arrives && !rows.is_empty() {
                    held.retain(|row| row.0 <= next.position);
                    held.extend(rows);
                }
            }
            let truth: Vec<_> = (0..).zip(chain).filter_map(|(at, row)| Some((at, row?))).collect();
            prop_assert_eq!(held, truth);
        }
    }
}
