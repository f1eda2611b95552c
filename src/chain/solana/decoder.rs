//! A program's instructions and events as the rows of a table.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;

use super::{
    Definition,
    borsh::Reader,
    fields::{INSTRUCTIONS, LOGS, SOLANA, TRANSACTIONS, decode_data, strings},
};
use crate::{
    chain::{Block, Fields, HEADER, Item, ItemDecoder, Misfit, Wire},
    model::table::{Column, ColumnType, RowKind, RowWriter, Table},
};

/// Starts the data of the inner instruction by which `emit_cpi!` carries an event.
const EVENT_TAG: [u8; 8] = [0xe4, 0x45, 0xa5, 0x2e, 0x51, 0xcb, 0x9a, 0x1d];

/// Where a definition's bytes are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Instruction,
    InnerInstruction,
    Log,
}

impl Carrier {
    pub fn kind(self) -> usize {
        if self == Self::Log { LOGS } else { INSTRUCTIONS }
    }

    /// What the carried bytes start with.
    pub fn prefix(self, discriminator: &[u8]) -> Vec<u8> {
        [if self == Self::InnerInstruction { &EVENT_TAG[..] } else { &[] }, discriminator].concat()
    }

    fn payload_field(self) -> usize {
        SOLANA.kinds[self.kind()].field(if self == Self::Log { "message" } else { "data" })
    }

    fn bytes(self, payload: &str) -> Option<Vec<u8>> {
        if self == Self::Log {
            BASE64_STANDARD.decode(payload.split(' ').next()?).ok()
        } else {
            decode_data(payload)
        }
    }
}

/// Where the fields that every row has are found.
#[derive(Clone, Debug)]
struct Common {
    carrier: Carrier,
    keeps_failed: bool,
    payload: usize,
    /// Transaction index, instruction address, program, and then the log's index or the
    /// instruction's accounts.
    own: [usize; 4],
    /// Its signatures and its error.
    transaction: [usize; 2],
    timestamp: usize,
}

impl Common {
    fn new(carrier: Carrier, keeps_failed: bool) -> Self {
        let names = [
            "transactionIndex",
            "instructionAddress",
            "programId",
            if carrier == Carrier::Log { "logIndex" } else { "accounts" },
        ];
        Self {
            carrier,
            keeps_failed,
            payload: carrier.payload_field(),
            own: names.map(|name| SOLANA.kinds[carrier.kind()].field(name)),
            transaction: ["signatures", "err"].map(|name| SOLANA.kinds[TRANSACTIONS].field(name)),
            timestamp: SOLANA.header().field("timestamp"),
        }
    }

    fn reads(&self, fields: &mut [Fields]) {
        fields[HEADER] |= Fields::from_iter([self.timestamp]);
        fields[TRANSACTIONS] |= Fields::from_iter(self.transaction);
        fields[self.carrier.kind()] |= self.own.into_iter().chain([self.payload]).collect();
    }

    /// The item's bytes, unless its transaction failed and is left out.
    fn bytes(&self, block: &Block, item: Item<'_>) -> Option<Vec<u8>> {
        let transaction = block.in_transaction_of(TRANSACTIONS, self.carrier.kind(), item);
        let has_failed =
            transaction.is_some_and(|transaction| transaction.get(self.transaction[1]).is_some());
        self.carrier.bytes(item.get(self.payload).filter(|_| self.keeps_failed || !has_failed)?)
    }
}

#[derive(Clone, Debug)]
pub struct ProgramDecoder {
    definition: Arc<Definition>,
    prefixes: Vec<Vec<u8>>,
    common: Common,
}

impl ProgramDecoder {
    pub fn new(definition: Arc<Definition>, carrier: Carrier, keeps_failed: bool) -> Self {
        Self {
            prefixes: definition.discriminators.iter().map(|own| carrier.prefix(own)).collect(),
            definition,
            common: Common::new(carrier, keeps_failed),
        }
    }

    pub fn table(&self, name: &str) -> Table {
        let (Definition { fields, accounts, layout, .. }, is_event) =
            (&*self.definition, self.common.carrier != Carrier::Instruction);
        let declared =
            fields.iter().map(|(name, ty)| format!("{name}: {}", ty.describe())).join(", ");
        let types = const_hex::encode(
            &alloy_primitives::keccak256(
                layout.0.iter().map(|ty| ty.describe()).chain(accounts.clone()).join(";"),
            )[..4],
        );
        let mut table = Table::new(
            name,
            if is_event { RowKind::Event } else { RowKind::Instruction },
            format!("{}({declared}) with layout {types}", self.definition.name),
        );
        table.columns.push(Column::nullable("block_timestamp", ColumnType::Time));
        table.push_key("transaction_index", ColumnType::Integer);
        table.push_key("instruction_address", ColumnType::Json);
        if is_event {
            table.push_key("log_index", ColumnType::Integer);
        }
        let (signature, program) = (
            Column::required("transaction_signature", ColumnType::Code),
            Column::required("program_id", ColumnType::Code),
        );
        table.columns.extend([
            signature,
            program,
            Column::required("is_committed", ColumnType::Bool),
        ]);
        let accounts = accounts.iter().map(|name| Column::nullable(name, ColumnType::Code));
        let remaining =
            (!is_event).then(|| Column::required("remaining_accounts", ColumnType::Json));
        for (position, column) in fields
            .iter()
            .map(|(name, ty)| ty.column(name))
            .map(|column| Column {
                nullable: column.nullable || self.definition.may_end_early,
                ..column
            })
            .chain(accounts)
            .chain(remaining)
            .enumerate()
        {
            table.push_parameter(position, column);
        }
        table
    }

    pub(super) fn bytes(&self, item: Item<'_>) -> Vec<u8> {
        let payload = item.get(self.common.payload);
        payload.and_then(|payload| self.common.carrier.bytes(payload)).unwrap_or_default()
    }

    pub(super) fn path<'a>(&self, item: Item<'a>) -> Option<&'a str> {
        item.get(self.common.own[1])
    }

    /// Of an instruction.
    pub(super) fn accounts<'a>(&self, item: Item<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
        strings(item.get(self.common.own[3]).unwrap_or_default())
    }

    /// What follows the discriminator, if the bytes start with this definition's.
    pub(super) fn arguments<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        self.prefixes.iter().find_map(|prefix| bytes.strip_prefix(prefix.as_slice()))
    }

    /// Writes an item, or an instruction that the item wraps.
    pub(super) fn write<'a>(
        &self,
        block: &Block,
        item: Item<'_>,
        (path, bytes): (Option<&str>, &[u8]),
        mut accounts: impl Iterator<Item = &'a str>,
        row: &mut RowWriter<'_>,
    ) -> Result<(), Misfit> {
        let Common {
            carrier,
            own: [index, _, program, last],
            transaction: [signatures, error],
            ..
        } = self.common;
        let transaction = block
            .in_transaction_of(TRANSACTIONS, carrier.kind(), item)
            .ok_or(Misfit("it came without its transaction"))?;
        let bytes = self
            .arguments(bytes)
            .ok_or(Misfit("its data does not start as its discriminator says"))?;
        Wire::UnixTime.write(block.header().get(self.common.timestamp), row);
        Wire::Int.write(item.get(index), row);
        Wire::List.write(path, row);
        match carrier {
            Carrier::Instruction => {}
            Carrier::InnerInstruction => row.integer(-1),
            Carrier::Log => Wire::Int.write(item.get(last), row),
        }
        row.text(
            transaction.get(signatures).and_then(|list| strings(list).next()).unwrap_or_default(),
        );
        Wire::Code.write(item.get(program), row);
        let has_succeeded = transaction.get(error).is_none();
        row.boolean(has_succeeded);
        let mut reader = Reader::new(bytes, &self.definition.layout);
        for (_, ty) in &self.definition.fields {
            // Only its success shows that the program could do without an argument.
            match has_succeeded && self.definition.may_end_early {
                true => reader.write_if_any(ty, row)?,
                false => reader.write(ty, row)?,
            }
        }
        if carrier == Carrier::Instruction {
            self.definition.accounts.iter().for_each(|_| Wire::Code.write(accounts.next(), row));
            row.json(&serde_json::json!(accounts.collect_vec()).to_string());
        }
        Ok(())
    }
}

impl ItemDecoder for ProgramDecoder {
    fn reads(&self, fields: &mut [Fields]) {
        self.common.reads(fields);
    }

    /// No filter sees into a log, or knows whether its transaction failed.
    fn applies(&self, block: &Block, item: Item<'_>) -> bool {
        self.common.carrier != Carrier::Log
            || self.common.bytes(block, item).is_some_and(|bytes| self.arguments(&bytes).is_some())
    }

    fn decode(&self, block: &Block, item: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        self.write(block, item, (self.path(item), &self.bytes(item)), self.accounts(item), row)
    }
}

/// Counts as misfits what a program does that its IDL does not know.
#[derive(Debug)]
pub struct Unknown {
    prefixes: Vec<Vec<u8>>,
    common: Common,
}

impl Unknown {
    pub fn new(known: &[Arc<Definition>], carrier: Carrier, keeps_failed: bool) -> Self {
        let events = (carrier == Carrier::Instruction).then(|| EVENT_TAG.to_vec());
        let prefixes = known
            .iter()
            .flat_map(|definition| &definition.discriminators)
            .map(|discriminator| carrier.prefix(discriminator))
            .chain(events)
            .collect();
        Self { prefixes, common: Common::new(carrier, keeps_failed) }
    }
}

impl ItemDecoder for Unknown {
    fn reads(&self, fields: &mut [Fields]) {
        self.common.reads(fields);
    }

    fn applies(&self, block: &Block, item: Item<'_>) -> bool {
        self.common
            .bytes(block, item)
            .is_some_and(|bytes| !self.prefixes.iter().any(|prefix| bytes.starts_with(prefix)))
    }

    fn decode(&self, _: &Block, _: Item<'_>, _: &mut RowWriter<'_>) -> Result<(), Misfit> {
        Err(Misfit(
            "the IDL has nothing with its discriminator, so it may be older than the program",
        ))
    }
}
