//! The Token program's `batch`, which wraps other instructions of that program.

use itertools::Itertools;

use super::ProgramDecoder;
use crate::{
    chain::{Block, Condition, Fields, Fill, Item, ItemDecoder, Misfit},
    model::table::RowWriter,
};

/// Gives a row for each wrapped instruction of one definition, as if the batch had called it.
#[derive(Debug)]
pub struct BatchDecoder {
    pub wrapped: ProgramDecoder,
    /// The addresses that the accounts at these positions must have.
    pub accounts: Vec<(usize, Condition)>,
}

impl BatchDecoder {
    pub const DISCRIMINATOR: u8 = 255;

    fn wants(&self, data: &[u8], accounts: &[&str]) -> bool {
        self.wrapped.arguments(data).is_some()
            && self.accounts.iter().all(|(at, allowed)| {
                let allowed = allowed.values().unwrap_or_default();
                accounts
                    .get(*at)
                    .is_some_and(|own| allowed.binary_search_by(|it| it.as_str().cmp(own)).is_ok())
            })
    }
}

/// Each instruction is its count of accounts, the length of its data, and that data. It takes the
/// next accounts of the batch.
fn unwrap<'a>(
    bytes: &'a [u8],
    mut accounts: &'a [&'a str],
) -> Option<Vec<(&'a [u8], &'a [&'a str])>> {
    let (mut rest, mut wrapped) = (bytes.get(1..)?, vec![]);
    while !rest.is_empty() {
        let (&[count, length], after) = rest.split_first_chunk()?;
        rest = after;
        wrapped.push((
            rest.split_off(..usize::from(length))?,
            accounts.split_off(..usize::from(count))?,
        ));
    }
    Some(wrapped)
}

impl ItemDecoder for BatchDecoder {
    fn reads(&self, fields: &mut [Fields]) {
        self.wrapped.reads(fields);
    }

    /// A batch that cannot be unwrapped.
    fn decode(&self, _: &Block, _: Item<'_>, _: &mut RowWriter<'_>) -> Result<(), Misfit> {
        Err(Misfit("its batch lacks data or accounts for the instructions that it wraps"))
    }

    fn rows(&self, block: &Block, item: Item<'_>, add: &mut dyn FnMut(usize, Fill<'_>)) {
        let (bytes, accounts) =
            (self.wrapped.bytes(item), self.wrapped.accounts(item).collect_vec());
        let Some(wrapped) = unwrap(&bytes, &accounts) else {
            return add(0, &|row| self.decode(block, item, row));
        };
        let outer = self.wrapped.path(item).unwrap_or_default().trim_matches(['[', ']']);
        for (place, (data, accounts)) in wrapped.into_iter().enumerate() {
            if self.wants(data, accounts) {
                let path = format!("[{outer}{}{place}]", if outer.is_empty() { "" } else { "," });
                add(place, &|row| {
                    self.wrapped.write(
                        block,
                        item,
                        (Some(&path), data),
                        accounts.iter().copied(),
                        row,
                    )
                });
            }
        }
    }
}
