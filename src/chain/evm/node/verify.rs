//! Runs the checks on a block, and decides what may go unproven.

use alloy_primitives::{U256, uint};
use itertools::Itertools;

use super::{
    Check, Checks, Family, NodeBlock, Unproven, bloom, body, header, receipts,
    rlp::Outcome,
    transaction::{FEE_CURRENCY, number, type_of},
};
use crate::support::json::Object;

/// The first block of Ethereum whose receipts have a status.
const BYZANTIUM: U256 = uint!(4_370_000_U256);
/// The floor of Ethereum's proof of work.
const LEAST_DIFFICULTY: U256 = uint!(131_072_U256);

/// Runs `checks`, and returns what they could not prove. An error names the check and how to turn
/// it off unless it is one of `held`, which have held on this chain before.
pub fn verify(
    block: &NodeBlock<'_>,
    checks: Checks,
    held: Checks,
) -> Result<Vec<Unproven>, String> {
    if let Some(hash) = block.lacking_receipts().next().filter(|_| block.has_receipts) {
        return Err(format!("transaction {hash} has no receipt"));
    }
    let mut unproven: Vec<Unproven> = vec![];
    for check in checks.iter() {
        let logs_are_proven = block.has_receipts
            && checks.has(Check::ReceiptsRoot)
            && unproven.iter().all(|gap| gap.spares_logs());
        let outcome = match check {
            // A receipts root covers each receipt's bloom along with its logs, which spares hashing
            // every topic again.
            Check::LogsBloom if logs_are_proven => {
                receipts::check_bloom(block, |receipt| bloom::read(&receipt.fields))
                    .map(|()| vec![])
            }
            _ => prove(block, check),
        };
        let gaps = outcome.map_err(|why| failed(check, held, &why))?;
        // A block is read without its receipts only for the sake of its transactions.
        if let Some(refusal) =
            gaps.iter().find_map(|gap| gap.refusal()).filter(|_| !block.has_receipts)
        {
            return Err(format!("{} failed: {refusal}", check.setting()));
        }
        confirm_types(block, &gaps).map_err(|why| failed(check, held, &why))?;
        unproven.extend(gaps);
    }
    Ok(unproven.into_iter().unique().collect())
}

/// The part of [`verify`] that needs only a header.
pub fn verify_header(family: Family, header: &Object<'_>, checks: Checks, held: Checks) -> Outcome {
    let run = |check, outcome: &dyn Fn() -> Outcome| {
        if checks.has(check) { outcome().map_err(|why| failed(check, held, &why)) } else { Ok(()) }
    };
    run(Check::BlockHash, &|| header::check_hash(family, header))?;
    run(Check::WithdrawalsRoot, &|| header::check_withdrawals_root(header))
}

/// Fails if the block speaks against a check. One that it leaves unproven does not fail.
pub fn run_check(block: &NodeBlock<'_>, check: Check) -> Outcome {
    let unproven = prove(block, check)?;
    if block.has_receipts { confirm_types(block, &unproven) } else { Ok(()) }
}

fn failed(check: Check, held: Checks, why: &str) -> String {
    let setting = check.setting();
    if held.has(check) {
        return format!(
            "{setting} failed: {why}. It has held on this chain before, so suspect the node: \
             compare it with one of another provider"
        );
    }
    format!(
        "{setting} failed: {why}. If this chain's rules differ, set `rpc: {{{setting}: false}}` \
         on the source"
    )
}

/// Takes the node's word for an unknown type: see [`confirm_types`].
fn prove(block: &NodeBlock<'_>, check: Check) -> Result<Vec<Unproven>, String> {
    match check {
        Check::BlockHash => header::check_hash(block.family, &block.header)?,
        Check::WithdrawalsRoot => header::check_withdrawals_root(&block.header)?,
        Check::TxRoot => return body::check_root(block),
        Check::TxSender => return body::check_senders(block),
        _ if !block.has_receipts => {}
        Check::ReceiptsRoot | Check::LogsBloom
            if header::defers_receipts(block.family, &block.header) =>
        {
            return Ok(vec![Unproven::DeferredReceipts]);
        }
        Check::ReceiptsRoot => match incomplete_receipts(block)? {
            Some(why) => return Ok(vec![why]),
            None => receipts::check_root(block)?,
        },
        Check::LogsBloom => receipts::check_bloom(block, |receipt| bloom::of_logs(&receipt.list))?,
        Check::LogIndex => receipts::check_log_indexes(block)?,
        Check::CumulativeGasUsed => receipts::check_cumulative_gas(block)?,
    }
    Ok(vec![])
}

/// Why an honest node's receipts lack something that the root covers, if they do.
fn incomplete_receipts(block: &NodeBlock<'_>) -> Result<Option<Unproven>, String> {
    Ok(match block.family {
        Family::Mainnet if is_before_byzantium(&block.header) => block
            .rooted_receipts()
            .any(|receipt| receipts::state_root(receipt).is_none())
            .then_some(Unproven::ReceiptsWithoutRoot),
        // The transactions root has to show that there is such a transaction.
        Family::Celo if block.rooted().any(|sent| type_of(&sent.fields) == Ok(FEE_CURRENCY)) => {
            body::check_root(block)?.is_empty().then_some(Unproven::FeeCurrencyReceipt)
        }
        _ => None,
    })
}

/// A development chain may borrow Ethereum's id, but its early blocks have no proof of work.
fn is_before_byzantium(header: &Object<'_>) -> bool {
    number(header, "number") < BYZANTIUM && number(header, "difficulty") >= LEAST_DIFFICULTY
}

/// An unknown type spares a block the transactions root, so the receipts root has to show the type
/// of each transaction, even where that check is off.
fn confirm_types(block: &NodeBlock<'_>, unproven: &[Unproven]) -> Outcome {
    let Some(Unproven::UnknownType(kind)) = unproven.first() else { return Ok(()) };
    let confirm = || {
        for transaction in block.rooted() {
            let receipt = transaction.receipt.as_ref().ok_or("no receipts were read")?;
            if type_of(&receipt.fields)? != type_of(&transaction.fields)? {
                return Err(format!("the receipt of {:.66} has another type", transaction.hash()));
            }
        }
        receipts::check_root(block)
    };
    confirm().map_err(|why| {
        format!(
            "transactions of type {kind:#x} are not known, and the receipts root does not show \
             that the block has one: {why}"
        )
    })
}
