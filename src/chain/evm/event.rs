//! Logs as the rows of an event table.

use super::{
    EVM, Included, LOGS,
    abi::{Entry, Padding, Param, Reader, Type, write_topic},
};
use crate::{
    chain::{AddressPlace, Block, Fields, HEADER, Item, ItemDecoder, Misfit, Wire},
    model::table::{Column, ColumnType, RowKind, RowWriter, Table},
};

/// The last before the parameters.
const ADDRESS_COLUMN: usize = 5;

#[derive(Debug)]
pub struct EventDecoder {
    event: Entry,
    included: Included,
    topic_count: usize,
    padding: Padding,
    /// For an anonymous event, what tells its logs from the contract's others.
    shape: Option<Shape>,
    timestamp: usize,
    /// Where the log's fields are: transaction hash, index, address, data and the first topic.
    fields: [usize; 5],
}

#[derive(Debug)]
struct Shape {
    data_words: Option<usize>,
    /// The first topics of the events that have one.
    foreign_topics: Vec<String>,
}

impl EventDecoder {
    /// `siblings` are the contract's events, as far as they are known.
    pub fn new(event: Entry, siblings: &[Entry], included: Included) -> Self {
        let named = siblings.iter().filter(|other| !other.anonymous);
        let is_doubtful = event.anonymous || siblings.iter().any(|other| other.is_twin_of(&event));
        Self {
            padding: if is_doubtful { Padding::MustBeZero } else { Padding::Ignored },
            topic_count: event.topic_count(),
            shape: event.anonymous.then(|| Shape {
                data_words: event.data_words(),
                foreign_topics: named.map(|other| other.hash().to_string()).collect(),
            }),
            timestamp: EVM.header().field("timestamp"),
            fields: ["transactionHash", "logIndex", "address", "data", "topic0"]
                .map(|name| EVM.kinds[LOGS].field(name)),
            event,
            included,
        }
    }

    /// The types of the parameters, by their columns.
    pub fn types(&self) -> Vec<(usize, Type)> {
        (ADDRESS_COLUMN + 1..).zip(self.event.inputs.iter().map(Param::stored_type)).collect()
    }

    pub fn table(&self, name: &str) -> Table {
        let mut table = Table::new(name, RowKind::Event, self.event.declaration());
        table.columns.push(Column::required("block_timestamp", ColumnType::Time));
        table.columns.push(Column::required("transaction_hash", ColumnType::Hex));
        table.push_key("log_index", ColumnType::Integer);
        table.columns.push(Column::required("address", ColumnType::Hex));
        for (position, param) in self.event.inputs.iter().enumerate() {
            table.push_parameter(position, param.column());
        }
        self.included.add_columns(&mut table);
        table
    }

    fn topics<'a>(&self, log: Item<'a>) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let [.., topic0] = self.fields;
        (0..4).map_while(move |at| log.get(topic0 + at))
    }

    fn data<'a>(&self, log: Item<'a>) -> &'a str {
        let [.., data, _] = self.fields;
        log.get(data).map_or("", |data| &data[2..])
    }
}

impl ItemDecoder for EventDecoder {
    fn reads(&self, fields: &mut [Fields]) {
        fields[HEADER] |= EVM.header().named("timestamp");
        fields[LOGS] |=
            EVM.kinds[LOGS].named("transactionHash address data topic0 topic1 topic2 topic3");
        self.included.reads(fields);
    }

    fn applies(&self, _: &Block, log: Item<'_>) -> bool {
        self.shape.as_ref().is_none_or(|Shape { data_words, foreign_topics }| {
            self.topics(log).count() == self.topic_count
                && data_words.is_none_or(|words| self.data(log).len() == words.saturating_mul(64))
                && self
                    .topics(log)
                    .next()
                    .is_none_or(|first| foreign_topics.iter().all(|it| it != first))
        })
    }

    fn address_places(&self) -> Vec<AddressPlace> {
        std::iter::once((ADDRESS_COLUMN, vec![]))
            .chain(self.event.address_places(ADDRESS_COLUMN + 1))
            .collect()
    }

    fn decode(&self, block: &Block, log: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        let [transaction_hash, log_index, address, ..] = self.fields;
        if self.topics(log).count() != self.topic_count {
            return Err(Misfit("it has another number of `indexed` parameters"));
        }
        let mut topics = self.topics(log).skip(usize::from(!self.event.anonymous));
        Wire::UnixTime.write(block.header().get(self.timestamp), row);
        Wire::Hex.write(log.get(transaction_hash), row);
        Wire::Index.write(log.get(log_index), row);
        Wire::Hex.write(log.get(address), row);
        let mut data = Reader::new(self.data(log), self.padding);
        for param in &self.event.inputs {
            match param.indexed.then(|| topics.next()).flatten() {
                Some(topic) => write_topic(param, topic, self.padding, row)?,
                None => data.write(&param.ty, row)?,
            }
        }
        self.included.write(block, LOGS, log, row);
        Ok(())
    }
}
