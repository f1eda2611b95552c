//! Transactions or traces as the rows of a call table.

use super::{
    EVM, Included, TRACES, TRANSACTIONS,
    abi::{Entry, Padding, Param, Reader, Type},
};
use crate::{
    chain::{AddressPlace, Block, Fields, HEADER, Item, ItemDecoder, Misfit, Wire},
    model::table::{Column, ColumnType, RowKind, RowWriter, Table},
};

/// `0x` and four bytes.
const SIGHASH_LENGTH: usize = 10;
/// In a table of transactions; a trace has two more columns before it. Caller, value and success
/// follow, then the parameters.
const CALLEE_COLUMN: usize = 5;

#[derive(Debug)]
pub struct CallDecoder {
    function: Entry,
    included: Included,
    /// Transactions or traces.
    kind: usize,
    /// Where the item's fields are: transaction index, callee, caller, value, input, and what
    /// tells its success.
    fields: [usize; 6],
    /// Tells a call from the `delegatecall` by which a proxy repeats it.
    call_type: Option<usize>,
    timestamp: usize,
    hash: usize,
}

impl CallDecoder {
    pub fn new(function: Entry, included: Included, internal: bool) -> Self {
        let (kind, names) = match internal {
            true => (
                TRACES,
                ["transactionIndex", "callTo", "callFrom", "callValue", "callInput", "error"],
            ),
            false => (TRANSACTIONS, ["transactionIndex", "to", "from", "value", "input", "status"]),
        };
        let (timestamp, hash) =
            (EVM.header().field("timestamp"), EVM.kinds[TRANSACTIONS].field("hash"));
        let call_type = internal.then(|| EVM.kinds[TRACES].field("callCallType"));
        Self {
            function,
            included,
            kind,
            fields: names.map(|name| EVM.kinds[kind].field(name)),
            call_type,
            timestamp,
            hash,
        }
    }

    fn callee_column(&self) -> usize {
        CALLEE_COLUMN + 2 * usize::from(self.kind == TRACES)
    }

    /// The types of the parameters, by their columns.
    pub fn types(&self) -> Vec<(usize, Type)> {
        (self.callee_column() + 4..)
            .zip(self.function.inputs.iter().map(Param::stored_type))
            .collect()
    }

    pub fn table(&self, name: &str) -> Table {
        let sort = if self.kind == TRACES { RowKind::InternalCall } else { RowKind::Call };
        let declared = Entry { outputs: vec![], ..self.function.clone() };
        let mut table = Table::new(name, sort, declared.declaration());
        table.columns.push(Column::required("block_timestamp", ColumnType::Time));
        table.columns.push(Column::nullable("transaction_hash", ColumnType::Hex));
        table.push_key("transaction_index", ColumnType::Integer);
        if self.kind == TRACES {
            table.push_key("trace_address", ColumnType::Json);
            table.columns.push(Column::nullable("call_type", ColumnType::Code));
        }
        table.columns.extend([
            Column::nullable("address", ColumnType::Hex),
            Column::nullable("caller", ColumnType::Hex),
            Column::nullable("call_value", ColumnType::Numeric),
            Column::nullable("success", ColumnType::Bool),
        ]);
        for (position, param) in self.function.inputs.iter().enumerate() {
            table.push_parameter(position, param.column());
        }
        self.included.add_columns(&mut table);
        table
    }

    /// A call took effect only if no frame above it failed, and frames do not pass their errors
    /// down.
    fn trace_succeeded(&self, block: &Block, trace: Item<'_>) -> bool {
        let [.., error] = self.fields;
        let path = |item: Item<'_>| {
            EVM.kinds[TRACES].path.and_then(|path| item.get(path)).unwrap_or("[]").to_owned()
        };
        let own = path(trace).replace(']', ",");
        let is_above = |other: Item<'_>| {
            path(other) == "[]" || own.starts_with(&path(other).replace(']', ","))
        };
        !block
            .all_in_transaction_of(TRACES, TRACES, trace)
            .any(|other| other.get(error).is_some() && is_above(other))
    }
}

impl ItemDecoder for CallDecoder {
    fn reads(&self, fields: &mut [Fields]) {
        fields[HEADER] |= Fields::from_iter([self.timestamp]);
        fields[TRANSACTIONS] |= Fields::from_iter([self.hash]);
        fields[self.kind] |= Fields::from_iter(self.fields.into_iter().chain(self.call_type));
        self.included.reads(fields);
    }

    fn address_places(&self) -> Vec<AddressPlace> {
        let callee = self.callee_column();
        [(callee, vec![]), (callee + 1, vec![])]
            .into_iter()
            .chain(self.function.address_places(callee + 4))
            .collect()
    }

    fn decode(&self, block: &Block, call: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        let [index, callee, caller, value, input, outcome] = self.fields;
        Wire::UnixTime.write(block.header().get(self.timestamp), row);
        Wire::Hex.write(
            block.in_transaction_of(TRANSACTIONS, self.kind, call).and_then(|tx| tx.get(self.hash)),
            row,
        );
        Wire::Index.write(call.get(index), row);
        if let Some((path, call_type)) = EVM.kinds[self.kind].path.zip(self.call_type) {
            Wire::List.write(call.get(path), row);
            Wire::Code.write(call.get(call_type), row);
        }
        Wire::Hex.write(call.get(callee), row);
        Wire::Hex.write(call.get(caller), row);
        Wire::Number.write(call.get(value), row);
        match call.int(outcome) {
            _ if self.kind == TRACES => row.boolean(self.trace_succeeded(block, call)),
            Some(status) => row.boolean(status == 1),
            None => row.null(),
        }
        let mut arguments = Reader::new(
            call.get(input).and_then(|input| input.get(SIGHASH_LENGTH..)).unwrap_or_default(),
            Padding::Ignored,
        );
        self.function.inputs.iter().try_for_each(|param| arguments.write(&param.ty, row))?;
        self.included.write(block, self.kind, call, row);
        Ok(())
    }
}
