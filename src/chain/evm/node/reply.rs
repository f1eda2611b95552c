//! A node's replies about one block, read in place.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use alloy_primitives::{Bloom, keccak256};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Family, cronos::Repair, preset::CELO_ON_OP_STACK};
use crate::{
    chain::parse_number,
    support::{
        json,
        json::{Object, excerpt},
    },
};

pub(super) const ZERO_ADDRESS: &str = "0x0000000000000000000000000000000000000000";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Log<'a> {
    #[serde(default, deserialize_with = "or_empty")]
    pub address: &'a str,
    #[serde(deserialize_with = "or_empty")]
    pub topics: Vec<&'a str>,
    #[serde(default, deserialize_with = "or_empty")]
    pub data: &'a str,
    #[serde(default, deserialize_with = "or_empty")]
    pub log_index: &'a str,
    #[serde(default, deserialize_with = "or_empty")]
    pub transaction_index: &'a str,
    #[serde(default, deserialize_with = "or_empty")]
    pub transaction_hash: &'a str,
    #[serde(default, deserialize_with = "or_empty")]
    pub block_number: &'a str,
    pub block_hash: Option<&'a str>,
    pub block_timestamp: Option<&'a RawValue>,
    pub removed: Option<bool>,
}

fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// An object whose one large list is parsed in the same pass as the rest.
#[derive(Debug)]
pub struct WithList<'a, T> {
    pub fields: Object<'a>,
    pub list: Vec<T>,
}

impl<'de: 'a, 'a, T: Deserialize<'de> + Listed> Deserialize<'de> for WithList<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members<T>(std::marker::PhantomData<T>);
        impl<'de, T: Deserialize<'de> + Listed> Visitor<'de> for Members<T> {
            type Value = WithList<'de, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut fields, mut list) = (Object::default(), None);
                while let Some(key) = map.next_key()? {
                    if key == T::KEY {
                        list = map.next_value()?;
                    } else {
                        fields.push(key, map.next_value::<&RawValue>()?.get());
                    }
                }
                Ok(WithList { fields, list: list.unwrap_or_default() })
            }
        }
        deserializer.deserialize_map(Members(std::marker::PhantomData))
    }
}

pub trait Listed {
    const KEY: &'static str;
}

impl Listed for Log<'_> {
    const KEY: &'static str = "logs";
}

impl Listed for Object<'_> {
    const KEY: &'static str = "transactions";
}

pub type Receipt<'a> = WithList<'a, Log<'a>>;

#[derive(Debug)]
pub struct Transaction<'a> {
    pub fields: Object<'a>,
    pub receipt: Option<Receipt<'a>>,
    /// Made by the node, and covered by no root.
    pub is_system: bool,
}

#[derive(Debug)]
pub struct NodeBlock<'a> {
    pub family: Family,
    pub header: Object<'a>,
    pub transactions: Vec<Transaction<'a>>,
    pub has_receipts: bool,
    /// The logs that belong to no transaction of the block. No root covers them.
    pub(super) loose_logs: Vec<Log<'a>>,
    /// Bits in the header's bloom that no log accounts for.
    pub(super) leaked_bloom: Bloom,
    /// Whether transactions were removed, so that the node's indexes are off.
    pub(super) renumbered: bool,
}

impl<'a> NodeBlock<'a> {
    /// A block with its full transactions, each with its receipt if `receipts` has it. Each of
    /// `receipts` is one receipt or a list of them.
    pub fn parse(
        family: Family,
        block: &'a str,
        receipts: Option<&[&'a str]>,
    ) -> Result<Self, String> {
        let WithList { fields: header, list } = json::parse::<WithList<'a, Object<'a>>>(block)?;
        let (number, hash) = (quantity(header.need("number")?)?, header.need("hash")?);
        let mut by_hash = HashMap::new();
        for text in receipts.unwrap_or_default() {
            let parsed: Vec<Option<Receipt<'a>>> =
                if text.starts_with('[') { json::parse(text)? } else { vec![json::parse(text)?] };
            for receipt in parsed.into_iter().flatten() {
                let claims = receipt.list.iter().map(|log| log.block_hash);
                expect_block(hash, claims.chain([receipt.fields.plain("blockHash")]))?;
                // Hedera lists some transactions twice, once under an index that the block lacks.
                let index =
                    receipt.fields.plain("transactionIndex").filter(|_| family == Family::Hedera);
                by_hash.insert((receipt.fields.need("transactionHash")?, index), receipt);
            }
        }
        let state_sync = (family == Family::Polygon).then(|| state_sync_hash(number, hash));
        let mut transactions = Vec::with_capacity(list.len());
        for fields in list {
            let index = fields.plain("transactionIndex").filter(|_| family == Family::Hedera);
            let receipt = by_hash.remove(&(fields.need("hash")?, index));
            let is_system = match family {
                Family::Polygon => {
                    fields.plain("hash") == state_sync.as_deref()
                        && fields.plain("from") == Some(ZERO_ADDRESS)
                }
                Family::Hyperliquid => {
                    let free = |receipt: &Receipt<'_>| {
                        receipt.fields.plain("cumulativeGasUsed") == Some("0x0")
                    };
                    fields.plain("gasPrice") == Some("0x0") && receipt.as_ref().is_none_or(free)
                }
                _ => false,
            };
            transactions.push(Transaction { fields, receipt, is_system });
        }
        // Celo's own chain gave the logs of its system calls a receipt under the block's hash.
        let has_block_receipt = family == Family::Celo && number < CELO_ON_OP_STACK;
        let block_receipt = has_block_receipt.then(|| by_hash.remove(&(hash, None))).flatten();
        if !by_hash.is_empty() && family != Family::Hedera {
            return Err("a receipt belongs to no transaction of the block".into());
        }
        Ok(Self {
            family,
            header,
            transactions,
            has_receipts: receipts.is_some(),
            loose_logs: block_receipt.map(|receipt| receipt.list).unwrap_or_default(),
            leaked_bloom: Bloom::ZERO,
            renumbered: false,
        })
    }

    /// Takes the logs that no receipt has from `eth_getLogs` for the whole block, on zkSync.
    pub fn add_loose_logs(&mut self, reply: &'a str) -> Result<(), String> {
        let mut logs: Vec<Log<'a>> = json::parse(reply)?;
        expect_block(self.header.need("hash")?, logs.iter().map(|log| log.block_hash))?;
        let listed: HashSet<_> = self.transactions.iter().map(Transaction::hash).collect();
        logs.retain(|log| !listed.contains(log.transaction_hash));
        logs.sort_by_key(|log| quantity(log.log_index).ok());
        self.loose_logs = logs;
        Ok(())
    }

    pub fn repair(&mut self, repair: &Repair) {
        self.transactions
            .retain(|transaction| !repair.phantoms.iter().any(|hash| transaction.hash() == hash));
        (self.renumbered, self.leaked_bloom) = (!repair.phantoms.is_empty(), repair.leaked_bloom);
    }

    /// Whether the indexes of logs start anew in each transaction, and so repeat in the block.
    pub fn counts_logs_per_transaction(&self) -> bool {
        let receipts = self.transactions.iter().flat_map(|transaction| &transaction.receipt);
        let mut lists = receipts.map(|receipt| &receipt.list).filter(|logs| !logs.is_empty());
        let index = |log: &Log<'_>| quantity(log.log_index).ok();
        let start = lists.clone().next().and_then(|logs| index(&logs[0])).filter(|&at| at <= 1);
        start.is_some_and(|start| {
            lists.clone().nth(1).is_some()
                && lists
                    .all(|logs| logs.iter().zip(start..).all(|(log, at)| index(log) == Some(at)))
        })
    }

    pub fn has_logs(&self) -> bool {
        self.transactions.iter().flat_map(|it| &it.receipt).any(|receipt| !receipt.list.is_empty())
    }

    /// The hashes of the transactions that have no receipt.
    pub fn lacking_receipts(&self) -> impl Iterator<Item = &'a str> {
        self.transactions
            .iter()
            .filter(|transaction| transaction.receipt.is_none())
            .map(Transaction::hash)
    }

    /// The transactions that the header's roots cover.
    pub(super) fn rooted(&self) -> impl Iterator<Item = &Transaction<'a>> {
        self.transactions.iter().filter(|transaction| !transaction.is_system)
    }

    pub(super) fn rooted_receipts(&self) -> impl Iterator<Item = &Receipt<'a>> {
        self.rooted().filter_map(|transaction| transaction.receipt.as_ref())
    }
}

impl<'a> Transaction<'a> {
    pub fn hash(&self) -> &'a str {
        self.fields.plain("hash").unwrap_or_default()
    }
}

fn expect_block<'a>(
    hash: &str,
    claims: impl Iterator<Item = Option<&'a str>>,
) -> Result<(), String> {
    if claims.flatten().all(|claim| claim.eq_ignore_ascii_case(hash)) {
        Ok(())
    } else {
        Err("a receipt or a log belongs to another block".into())
    }
}

fn state_sync_hash(number: u64, block_hash: &str) -> String {
    keccak256(
        [
            &b"matic-bor-receipt-"[..],
            &number.to_be_bytes(),
            &const_hex::decode(block_hash).unwrap_or_default(),
        ]
        .concat(),
    )
    .to_string()
}

pub fn quantity(text: &str) -> Result<u64, String> {
    let number = parse_number(text)
        .filter(|(_, negative)| !negative)
        .and_then(|(number, _)| u64::try_from(number).ok());
    number.ok_or_else(|| format!("`{}` is not a number", excerpt(text)))
}
