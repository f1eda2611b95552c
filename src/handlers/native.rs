//! The functions that `js/` calls. `js/native.d.ts` declares them.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::keccak256;
use itertools::Itertools;
use rquickjs::{Atom, Ctx, Exception, Function, IntoJs, Object};
use serde_json::{Value, json};

use super::{
    decimal, events,
    knowledge::{Lookup, Question},
    layout,
    worker::{Shared, lock},
};
use crate::{
    chain::evm::{
        ADDRESS,
        abi::{Entry, EntryKind},
        read::write_outputs,
    },
    model::table::{RowKind, Rows, Table},
};

const MOST_LOG_LINES: usize = 100_000;

/// A function's signature, and a table for its results.
struct Signature(Entry, Table);

#[derive(Clone, Default)]
struct Signatures(Rc<RefCell<HashMap<String, Rc<Signature>>>>);

pub fn functions<'js>(ctx: &Ctx<'js>, knowledge: &Shared) -> rquickjs::Result<Object<'js>> {
    let (object, signatures) = (Object::new(ctx.clone())?, Signatures::default());
    // Each body gives a value, or the message of an error to throw.
    macro_rules! offer {
        ($($name:ident [$($held:ident),*] ($($argument:ident: $ty:ty),*) $body:block)*) => {$({
            $(let $held = $held.clone();)*
            let function = move |ctx: Ctx<'js>, $($argument: $ty),*| {
                let outcome = move |$($held: &_),*| -> Result<_, String> { $body };
                outcome($(&$held),*).map_err(|why| Exception::throw_message(&ctx, &why))
            };
            object.set(stringify!($name), Function::new(ctx.clone(), function)?)?;
        })*};
    }
    offer! {
        row[knowledge](table: String, id: String) {
            Ok(lock(knowledge).row(&table, &id).map(|row| row.as_deref().unwrap_or("null").to_owned()))
        }
        find[knowledge](table: String, column: String, value: String) {
            Ok(lock(knowledge).find(&table, Lookup { column, value }))
        }
        change[knowledge](table: String, id: String, row: Option<String>) {
            lock(knowledge).change(table, &id, row.as_deref());
            Ok(())
        }
        page[knowledge](url: String) {
            Ok(lock(knowledge).answer(Question::Page(url)).as_deref().map(String::from))
        }
        call[knowledge](to: String, data: String) {
            let (to, mut known) = (ADDRESS.normalize(&to)?, lock(knowledge));
            let block = known.block;
            Ok(known.answer(Question::Read { block, to, data }).as_deref().map(String::from))
        }
        log[knowledge](line: String) {
            let log = &mut lock(knowledge).pass.log;
            log.extend((log.len() < MOST_LOG_LINES).then_some(line));
            Ok(())
        }
        describe[signatures](signature: String) { Ok(Signatures::get(signatures, signature)?.describe()) }
        encode[signatures](signature: String, values: String) {
            Signatures::get(signatures, signature)?.encode(&values)
        }
        decode[signatures](signature: String, data: String) {
            Ok(Signatures::get(signatures, signature)?.decode(&data))
        }
        decimal[](operation: String, left: String, right: String) { decimal::calculate(&operation, &left, &right) }
        keccak[](hex: String) { Ok(keccak256(bytes(&hex)?).to_string()) }
        fromUtf8[](hex: String) { Ok(String::from_utf8_lossy(&bytes(&hex)?).into_owned()) }
        toUtf8[](text: String) { Ok(text.into_bytes()) }
    }
    // Unlike `Object.keys`, it makes no array and no text.
    let count_keys = |row: Object<'js>| row.keys::<Atom<'js>>().len();
    object.set("countKeys", Function::new(ctx.clone(), count_keys)?)?;
    Ok(object)
}

fn bytes(hex: &str) -> Result<Vec<u8>, String> {
    const_hex::decode(hex).map_err(|_| "this takes bytes, or hex that starts with 0x".into())
}

impl Signatures {
    fn get(&self, text: String) -> Result<Rc<Signature>, String> {
        if let Some(known) = self.0.borrow().get(&text) {
            return Ok(known.clone());
        }
        let function = Entry::parse(EntryKind::Function, &text)?;
        let mut table = Table::new("", RowKind::Read, "");
        table.columns.extend(function.outputs.iter().map(|output| output.column()));
        Ok(self.0.borrow_mut().entry(text).or_insert(Signature(function, table).into()).clone())
    }
}

impl Signature {
    /// The selector, and the types of the results.
    fn describe(&self) -> String {
        let outputs = self
            .0
            .outputs
            .iter()
            .map(|output| layout::of_column(&output.column(), Some(&output.ty)));
        json!({"selector": self.0.sighash(), "outputs": outputs.collect_vec()}).to_string()
    }

    fn encode(&self, values: &str) -> Result<String, String> {
        let (inputs, values) = (&self.0.inputs, serde_json::from_str::<Vec<Value>>(values));
        let values = values.ok().filter(|values| values.len() == inputs.len());
        let values =
            values.ok_or_else(|| format!("this takes a list of {} values", inputs.len()))?;
        let values = inputs.iter().zip(&values).map(|(input, value)| input.ty.value(value));
        Ok(const_hex::encode(DynSolValue::Tuple(values.try_collect()?).abi_encode_params()))
    }

    /// `None` if the data does not fit.
    fn decode(self: Rc<Self>, data: &str) -> Option<Results> {
        let digits = data
            .strip_prefix("0x")
            .filter(|_| const_hex::check(data).is_ok())?
            .to_ascii_lowercase();
        let mut rows = Rows::default();
        rows.push(&self.1, "", 0, |row| write_outputs(&self.0.outputs, &digits, row)).ok()?;
        Some(Results(self, rows))
    }
}

/// One row of a signature's table.
struct Results(Rc<Signature>, Rows);

impl<'js> IntoJs<'js> for Results {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<rquickjs::Value<'js>> {
        let Signature(_, table) = &*self.0;
        let cells = table.columns.iter().zip(self.1.iter().flat_map(|row| row.cells(table)));
        // Like every row, it starts with a chain and a block.
        let values = cells.skip(2).map(|(column, cell)| events::value(ctx, column, &cell));
        values.collect::<Result<Vec<_>, _>>()?.into_js(ctx)
    }
}
