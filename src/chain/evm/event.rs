//! Logs as the rows of an event table.

use super::{
    EVM, Included, LOGS,
    abi::{Entry, Reader, write_topic},
};
use crate::{
    chain::{Block, Fields, HEADER, Item, ItemDecoder, Misfit, Wire},
    model::table::{Column, ColumnType, RowKind, RowWriter, Table},
};

/// The last before the parameters.
const ADDRESS_COLUMN: usize = 5;

#[derive(Debug)]
pub struct EventDecoder {
    event: Entry,
    included: Included,
    indexed: usize,
    timestamp: usize,
    /// Where the log's fields are: transaction hash, index, address, data and the first topic.
    fields: [usize; 5],
}

impl EventDecoder {
    pub fn new(event: Entry, included: Included) -> Self {
        Self {
            indexed: event.inputs.iter().filter(|param| param.indexed).count(),
            timestamp: EVM.header().field("timestamp"),
            fields: ["transactionHash", "logIndex", "address", "data", "topic0"]
                .map(|name| EVM.kinds[LOGS].field(name)),
            event,
            included,
        }
    }

    pub fn table(&self, name: &str) -> Result<Table, String> {
        let mut table = Table::new(name, RowKind::Event, self.event.declaration());
        table.columns.push(Column::required("block_timestamp", ColumnType::Time));
        table.columns.push(Column::required("transaction_hash", ColumnType::Hex));
        table.push_key("log_index", ColumnType::Integer);
        table.columns.push(Column::required("address", ColumnType::Hex));
        for (position, param) in self.event.inputs.iter().enumerate() {
            table.push_parameter(position, param.column());
        }
        self.included.add_columns(&mut table).map(|()| table)
    }
}

impl ItemDecoder for EventDecoder {
    fn reads(&self, fields: &mut [Fields]) {
        fields[HEADER] |= EVM.header().named("timestamp");
        fields[LOGS] |=
            EVM.kinds[LOGS].named("transactionHash address data topic0 topic1 topic2 topic3");
        self.included.reads(fields);
    }

    fn address_columns(&self) -> Vec<usize> {
        std::iter::once(ADDRESS_COLUMN)
            .chain(self.event.address_columns(ADDRESS_COLUMN + 1))
            .collect()
    }

    fn decode(&self, block: &Block, log: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        let [transaction_hash, log_index, address, data, topic0] = self.fields;
        let mut topics = (1..4).map_while(|at| log.get(topic0 + at));
        if topics.clone().count() != self.indexed {
            return Err(Misfit("it has another number of `indexed` parameters"));
        }
        Wire::UnixTime.write(block.header().get(self.timestamp), row);
        Wire::Hex.write(log.get(transaction_hash), row);
        Wire::Int.write(log.get(log_index), row);
        Wire::Hex.write(log.get(address), row);
        let mut data = Reader::new(log.get(data).map_or("", |data| &data[2..]));
        for param in &self.event.inputs {
            match param.indexed.then(|| topics.next()).flatten() {
                Some(topic) => write_topic(param, topic, row)?,
                None => data.write(&param.ty, row)?,
            }
        }
        self.included.write(block, LOGS, log, row);
        Ok(())
    }
}
