//! A header's hash, and the checks that need nothing but a header.

use alloy_primitives::{B256, keccak256};
use alloy_trie::root::ordered_trie_root_encoded;

use super::{
    Family, quantity,
    rlp::{Outcome, Rlp},
};
use crate::support::json::Object;

const CLASSIC: &str = "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot \
                       logsBloom difficulty number gasLimit gasUsed timestamp extraData";
/// Each fork added its fields at the end.
const LATER: &str = "baseFeePerGas withdrawalsRoot blobGasUsed excessBlobGas \
                     parentBeaconBlockRoot requestsHash blockAccessListHash slotNumber";
const LATER_ON_AVALANCHE: &str = "extDataHash baseFeePerGas extDataGasUsed blockGasCost blobGasUsed excessBlobGas \
     parentBeaconBlockRoot timestampMilliseconds minDelayExcess targetExponent minPriceExponent \
     settledHeight settledGasUnix settledGasNumerator settledExcess";

/// Fails unless a field holds the hash that was computed.
pub fn compare(object: &Object<'_>, field: &str, computed: B256) -> Outcome {
    let claimed = object.need(field)?;
    if claimed.parse() == Ok(computed) {
        Ok(())
    } else {
        Err(format!("the data hashes to {computed}, not to its `{field}` {claimed:.66}"))
    }
}

pub fn check_hash(family: Family, header: &Object<'_>) -> Outcome {
    let mut rlp = Rlp::default();
    rlp.list(|rlp| match family {
        Family::Tempo => write_tempo(rlp, header),
        Family::Avalanche => write_avalanche(rlp, header),
        _ => write_ethereum(rlp, header),
    })?;
    compare(header, "hash", keccak256(rlp.0))
}

fn write_ethereum(rlp: &mut Rlp, header: &Object<'_>) -> Outcome {
    write_sealed(rlp, header)?;
    let mut present = LATER.split_ascii_whitespace().filter(|name| header.raw(name).is_some());
    present.try_for_each(|name| rlp.fields(header, name))
}

fn write_tempo(rlp: &mut Rlp, header: &Object<'_>) -> Outcome {
    rlp.fields(header, "mainBlockGeneralGasLimit sharedGasLimit timestampMillisPart")?;
    rlp.list(|rlp| write_ethereum(rlp, header))?;
    let context: Option<Object<'_>> = header.get("consensusContext")?;
    context.map_or(Ok(()), |context| {
        rlp.list(|rlp| rlp.fields(&context, "epoch view parentView proposer"))
    })
}

/// An absent field keeps its place, so that a node cannot pass one off as another.
fn write_avalanche(rlp: &mut Rlp, header: &Object<'_>) -> Outcome {
    write_sealed(rlp, header)?;
    let mut names: Vec<_> = LATER_ON_AVALANCHE.split_ascii_whitespace().collect();
    while names.pop_if(|name| header.raw(name).is_none()).is_some() {}
    names.into_iter().try_for_each(|name| rlp.fields(header, name))
}

fn write_sealed(rlp: &mut Rlp, header: &Object<'_>) -> Outcome {
    rlp.fields(header, CLASSIC)?;
    match aura_seal(header) {
        Some((step, signature)) => rlp.value(quantity(step)?).and_then(|()| rlp.bytes(signature)),
        None => rlp.bytes(header.need("mixHash")?).and_then(|()| rlp.bytes(header.need("nonce")?)),
    }
}

/// The step and signature of Gnosis before the merge, as Nethermind or Erigon names them. Erigon
/// shows a `mixHash` and a `nonce` too, which are not hashed.
fn aura_seal<'a>(header: &Object<'a>) -> Option<(&'a str, &'a str)> {
    [("step", "signature"), ("auraStep", "auraSeal")].into_iter().find_map(|(step, signature)| {
        header.plain(step).zip(header.plain(signature).filter(|hex| *hex != "0x"))
    })
}

/// Whether the receipts root and the bloom are those of earlier blocks, which this one settles.
pub fn defers_receipts(family: Family, header: &Object<'_>) -> bool {
    family == Family::Avalanche && header.raw("settledHeight").is_some()
}

pub fn check_withdrawals_root(header: &Object<'_>) -> Outcome {
    let withdrawals: Vec<Object<'_>> = header.get("withdrawals")?;
    if header.raw("withdrawalsRoot").is_none() && withdrawals.is_empty() {
        return Ok(());
    }
    let encode = |withdrawal| {
        let mut rlp = Rlp::default();
        rlp.list(|rlp| rlp.fields(withdrawal, "index validatorIndex address amount"))
            .map(|()| rlp.0)
    };
    let encoded = withdrawals.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
    compare(header, "withdrawalsRoot", ordered_trie_root_encoded(&encoded))
}
