//! Contract reads: which calls a table wants, and the rows that their results make.

mod interval;
mod row;

use std::fmt;

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::Address;
use itertools::Itertools;
use serde_json::Value;

pub use self::{
    interval::{Interval, Stamp, Stamps},
    row::{TIMESTAMP, write_outputs},
};
use super::abi::{Entry, Type};
use crate::{
    chain::{Announcer, Plan},
    model::{
        BlockRange,
        table::{Cell, ColumnType, Rows},
    },
};

/// The calls that fill one table.
#[derive(Clone, Debug)]
pub struct Read {
    /// Its place among the plan's tables.
    pub table: usize,
    /// Whether an address is read only in the first block that names it.
    pub is_once: bool,
    /// Several only where each address is read once, and none for mere ticks.
    pub functions: Vec<Entry>,
    pub occasions: Vec<Occasion>,
}

/// When a read is made, and of what.
#[derive(Clone, Debug)]
pub struct Occasion {
    pub trigger: Trigger,
    /// The address, then the arguments.
    pub operands: Vec<Operand>,
    pub range: BlockRange,
}

#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    Mention(Announcer),
    /// Each row of a table.
    Row(usize),
    Every(Interval),
}

#[derive(Clone, Debug)]
pub enum Operand {
    Column { at: usize, name: String, ty: Type },
    Literal(DynSolValue),
}

/// What one row is made for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    pub block: u64,
    pub address: Address,
    /// As the ABI encodes them.
    pub arguments: Vec<u8>,
}

impl Trigger {
    /// The table whose rows set it off.
    pub fn source(self) -> Option<usize> {
        match self {
            Self::Mention(Announcer { table, .. }) | Self::Row(table) => Some(table),
            Self::Every(_) => None,
        }
    }
}

impl Read {
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.occasions.iter().filter_map(|occasion| occasion.trigger.source())
    }

    pub fn intervals(&self) -> impl Iterator<Item = (Interval, &Occasion)> {
        self.occasions.iter().filter_map(|occasion| match occasion.trigger {
            Trigger::Every(interval) => Some((interval, occasion)),
            _ => None,
        })
    }

    /// What the rows of other tables ask, with repeats and in no order.
    pub fn questions(&self, plan: &Plan, rows: &[Rows]) -> Vec<Question> {
        let mut questions = vec![];
        for occasion in &self.occasions {
            let Some(table) = occasion.trigger.source() else { continue };
            for row in rows[table].iter() {
                let in_range = row.block_number().filter(|&block| occasion.range.contains(block));
                let Some(block) = in_range else { continue };
                if let Trigger::Mention(announcer) = occasion.trigger {
                    let addresses = plan.addresses_in_row(announcer, row).into_iter();
                    questions.extend(addresses.map(|address| Question {
                        block,
                        address,
                        arguments: vec![],
                    }));
                } else {
                    let cells = row.cells(&plan.tables[table]).collect_vec();
                    questions.extend(occasion.question(block, &cells));
                }
            }
        }
        questions
    }
}

impl Occasion {
    /// A tick has the columns that start every table of reads.
    pub fn question_at_tick(&self, block: u64, stamp: &Stamp) -> Option<Question> {
        self.question(block, &[Cell::Null, Cell::Int(block as i64), Cell::UnixSeconds(stamp.time)])
    }

    /// None where a column is NULL, or too large for its parameter.
    fn question(&self, block: u64, cells: &[Cell<'_>]) -> Option<Question> {
        let mut values = self.operands.iter().map(|operand| operand.value(cells));
        let address = values.next().map_or(Some(Address::ZERO), |value| value?.as_address())?;
        let arguments = DynSolValue::Tuple(values.collect::<Option<_>>()?).abi_encode_params();
        Some(Question { block, address, arguments })
    }
}

impl Operand {
    fn value(&self, cells: &[Cell<'_>]) -> Option<DynSolValue> {
        let (cell, ty) = match self {
            Self::Literal(value) => return Some(value.clone()),
            Self::Column { at, ty, .. } => (&cells[*at], ty),
        };
        let json = match cell {
            Cell::Text(text) if ty.column_type() == ColumnType::Json => {
                serde_json::from_str(text).ok()?
            }
            Cell::Text(text) => Value::from(&**text),
            Cell::Int(number) | Cell::UnixSeconds(number) => Value::from(*number),
            Cell::Bool(flag) => Value::from(*flag),
            Cell::Null | Cell::Float(_) => return None,
        };
        ty.value(&json).ok()
    }
}

/// A sink records it, to tell when a read has changed.
impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column { name, .. } => write!(f, "${name}"),
            Self::Literal(value) => f.write_str(&const_hex::encode_prefixed(value.abi_encode())),
        }
    }
}
