//! The checks on a block's transactions.

use alloy_primitives::{KECCAK256_EMPTY, keccak256};
use alloy_trie::root::ordered_trie_root_encoded;

use super::{
    Family, NodeBlock, Unproven,
    header::compare,
    quantity,
    reply::{Transaction, ZERO_ADDRESS},
    transaction::{self, type_of},
};

/// Polygon's typed state sync, whose fields a node does not show.
const STATE_SYNC: u64 = 0x7f;

/// Checks each hash that can be computed, and the root if all can.
pub fn check_root(block: &NodeBlock<'_>) -> Result<Vec<Unproven>, String> {
    for (position, transaction) in block.transactions.iter().enumerate() {
        if quantity(transaction.fields.need("transactionIndex")?)? != position as u64 {
            return Err(format!("transaction {:.66} has the index of another", transaction.hash()));
        }
    }
    let mut encoded = vec![];
    let unproven = each_known(block, |transaction| {
        let bytes = transaction::encode(block.family, &transaction.fields)?;
        compare(&transaction.fields, "hash", keccak256(&bytes)).or_else(|why| {
            let other = transaction::impersonated_hash(&transaction.fields, &bytes);
            other.and_then(|hash| compare(&transaction.fields, "hash", hash).ok()).ok_or(why)
        })?;
        encoded.push(bytes);
        Ok(())
    })?;
    if encoded.len() == block.rooted().count() && !is_hardhat_filler(block) {
        compare(&block.header, "transactionsRoot", ordered_trie_root_encoded(&encoded))?;
    }
    Ok(unproven)
}

pub fn check_senders(block: &NodeBlock<'_>) -> Result<Vec<Unproven>, String> {
    each_known(block, |transaction| {
        let claimed = transaction.fields.need("from")?;
        match transaction::sender(block.family, &transaction.fields)? {
            Some(signer) if claimed.parse() != Ok(signer) => Err(format!(
                "transaction {:.66} was signed by {signer:#x}, not by {claimed:.42}",
                transaction.hash()
            )),
            _ => Ok(()),
        }
    })
}

/// Checks the transactions that can be encoded, and returns the unknown types.
fn each_known(
    block: &NodeBlock<'_>,
    mut check: impl FnMut(&Transaction<'_>) -> Result<(), String>,
) -> Result<Vec<Unproven>, String> {
    let mut unknown = vec![];
    for transaction in block.rooted().filter(|transaction| !is_state_sync(block, transaction)) {
        let kind = type_of(&transaction.fields)?;
        if transaction::is_known(block.family, kind) {
            check(transaction)?;
        } else {
            unknown.push(Unproven::UnknownType(kind));
        }
    }
    Ok(unknown)
}

/// Hardhat gives a block that it did not mine, such as the genesis, the hash of nothing in place of
/// the root of an empty trie.
fn is_hardhat_filler(block: &NodeBlock<'_>) -> bool {
    block.transactions.is_empty()
        && compare(&block.header, "transactionsRoot", KECCAK256_EMPTY).is_ok()
}

/// The receipt's type is under a root, so that a node cannot escape the checks by naming any
/// transaction so.
fn is_state_sync(block: &NodeBlock<'_>, transaction: &Transaction<'_>) -> bool {
    let receipt = transaction.receipt.iter().map(|receipt| &receipt.fields);
    block.family == Family::Polygon
        && receipt.chain([&transaction.fields]).all(|fields| type_of(fields) == Ok(STATE_SYNC))
        && transaction.fields.plain("from") == Some(ZERO_ADDRESS)
}
