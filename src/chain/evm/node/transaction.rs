//! The encoding of each type of transaction, and its sender.

use alloy_primitives::{Address, B256, Signature, U256, keccak256};
use serde_json::{Value, json};

use super::{
    Family, quantity,
    rlp::{Outcome, Rlp, decode},
    tempo,
};
use crate::{chain::parse_number, support::json::Object};

const LEGACY: u64 = 0;
/// The last of Ethereum's own types.
const SET_CODE: u64 = 4;
/// Celo's, which pays its fee in a token.
pub const FEE_CURRENCY: u64 = 0x7b;
/// The OP stack's, which is its input and nothing else.
const POST_EXEC: u64 = 0x7d;
/// By EIP-2718. A higher first byte starts a legacy encoding.
const LAST_TYPE: u8 = 0x7f;
const DYNAMIC_FEE: &str =
    "chainId nonce maxPriorityFeePerGas maxFeePerGas gas to value input accessList";

/// A type's fields: those before the signature, and those after it if it has one.
type Layout = (&'static [&'static str], Option<&'static str>);

fn layout(family: Family, kind: u64) -> Result<Layout, String> {
    Ok(match kind {
        LEGACY => (&["nonce gasPrice gas to value input"], Some("")),
        0x01 => (&["chainId nonce gasPrice gas to value input accessList"], Some("")),
        0x02 => (&[DYNAMIC_FEE], Some("")),
        0x03 => (&[DYNAMIC_FEE, "maxFeePerBlobGas blobVersionedHashes"], Some("")),
        SET_CODE => (&[DYNAMIC_FEE, "authorizationList"], Some("")),
        // Stable
        0x3f => (&[DYNAMIC_FEE], Some("nonceKey timeoutTimestamp")),
        // Arbitrum
        0x64 => (&["chainId requestId from to value"], None),
        0x65 => (&["chainId from nonce gasPrice gas to value input"], None),
        0x66 => (&["chainId requestId from gasPrice gas to value input"], None),
        0x68 => (
            &["chainId nonce from gasPrice gas to value input ticketId refundTo maxRefund \
               submissionFeeRefund"],
            None,
        ),
        0x69 => (
            &[
                "chainId requestId from l1BaseFee depositValue gasPrice gas retryTo retryValue",
                "beneficiary maxSubmissionFee refundTo retryData",
            ],
            None,
        ),
        0x6a => (&["chainId input"], None),
        FEE_CURRENCY if family == Family::Celo => (&[DYNAMIC_FEE, "feeCurrency"], Some("")),
        // A message from Ethereum
        0x7e if family == Family::Scroll => (&["queueIndex gas to value input from"], None),
        // OP stack
        0x7e => (&["sourceHash from to mint value gas isSystemTx input"], None),
        _ => return Err(format!("transactions of type {kind:#x} are not known")),
    })
}

pub fn is_known(family: Family, kind: u64) -> bool {
    matches!(kind, tempo::TYPE | POST_EXEC) || layout(family, kind).is_ok()
}

pub fn type_of(object: &Object<'_>) -> Result<u64, String> {
    object.plain("type").map_or(Ok(LEGACY), quantity)
}

/// Starts an EIP-2718 envelope.
pub fn envelope(kind: u64) -> Result<Rlp, String> {
    match u8::try_from(kind) {
        Ok(0) => Ok(Rlp::default()),
        Ok(byte @ ..=LAST_TYPE) => Ok(Rlp(vec![byte])),
        _ => Err(format!("{kind:#x} is too large for a transaction's type")),
    }
}

/// The form that is hashed and put in the trie.
pub fn encode(family: Family, transaction: &Object<'_>) -> Result<Vec<u8>, String> {
    let kind = type_of(transaction)?;
    let mut rlp = envelope(kind)?;
    if kind == POST_EXEC {
        return Ok([rlp.0, decode(transaction.need("input")?)?].concat());
    }
    rlp.list(|rlp| {
        if kind == tempo::TYPE {
            return tempo::write(rlp, transaction, false);
        }
        let (before, after) = layout(family, kind)?;
        write_fields(rlp, transaction, before)?;
        let Some(after) = after else { return Ok(()) };
        if kind == LEGACY {
            rlp.fields(transaction, "v")?;
        } else {
            rlp.value(parity(transaction)?)?;
        }
        rlp.fields(transaction, "r s")?;
        rlp.fields(transaction, after)
    })?;
    Ok(rlp.0)
}

/// The address that signed it, or `None` for a transaction that no one signs.
pub fn sender(family: Family, transaction: &Object<'_>) -> Result<Option<Address>, String> {
    let kind = type_of(transaction)?;
    let mut rlp = envelope(kind)?;
    if kind == tempo::TYPE {
        rlp.list(|rlp| tempo::write(rlp, transaction, true))?;
        return tempo::sender(&transaction.get("signature")?, keccak256(rlp.0)).map(Some);
    }
    if kind == POST_EXEC {
        return Ok(Some(Address::ZERO));
    }
    let (before, Some(after)) = layout(family, kind)? else { return Ok(None) };
    if is_unsigned(transaction) || (family == Family::Development && is_mock_signed(transaction)) {
        return Ok(None);
    }
    rlp.list(|rlp| {
        write_fields(rlp, transaction, before)?;
        // The chain id is taken from `v`, because some nodes leave it out.
        match number(transaction, "v").checked_sub(U256::from(35)).filter(|_| kind == LEGACY) {
            Some(doubled) => [doubled >> 1, U256::ZERO, U256::ZERO]
                .into_iter()
                .try_for_each(|value| rlp.value(value)),
            None => rlp.fields(transaction, after),
        }
    })?;
    recover(transaction, keccak256(rlp.0)).map(Some)
}

fn is_unsigned(transaction: &Object<'_>) -> bool {
    number(transaction, "r").is_zero() && number(transaction, "s").is_zero()
}

/// Hardhat writes the address of an account that it impersonates in place of a signature.
fn is_mock_signed(transaction: &Object<'_>) -> bool {
    ["r", "s"].iter().all(|half| number(transaction, half) == number(transaction, "from"))
}

/// Anvil signs nothing for an account that it impersonates, and hashes the sender along with the
/// transaction.
pub fn impersonated_hash(transaction: &Object<'_>, encoded: &[u8]) -> Option<B256> {
    let kind =
        type_of(transaction).ok().filter(|&kind| kind <= SET_CODE && is_unsigned(transaction))?;
    let sender: Address = transaction.plain("from")?.parse().ok()?;
    let wrapped = if kind == LEGACY { encoded.to_vec() } else { alloy_rlp::encode(encoded) };
    Some(keccak256([&wrapped, sender.as_slice()].concat()))
}

pub fn recover(signed: &Object<'_>, hash: B256) -> Result<Address, String> {
    let signature = Signature::new(number(signed, "r"), number(signed, "s"), parity(signed)?);
    signature.recover_address_from_prehash(&hash).map_err(|error| error.to_string())
}

pub fn number(object: &Object<'_>, name: &str) -> U256 {
    object.plain(name).and_then(parse_number).unwrap_or_default().0
}

pub fn parity(signed: &Object<'_>) -> Result<bool, String> {
    let name = ["v", "yParity"]
        .into_iter()
        .find(|name| signed.raw(name).is_some())
        .ok_or("a signature has no `v`")?;
    let v = number(signed, name);
    // 0 and 1 are the parity itself. 27 and 28, and the forms of EIP-155, start on an odd number.
    Ok(v.bit(0) != (v > U256::from(1)))
}

fn write_fields(rlp: &mut Rlp, transaction: &Object<'_>, groups: &[&str]) -> Outcome {
    groups.iter().flat_map(|names| names.split_ascii_whitespace()).try_for_each(|name| match name {
        "accessList" => write_access_list(rlp, transaction),
        "blobVersionedHashes" => rlp.each(transaction.get::<Vec<&str>>(name)?, Rlp::bytes),
        "authorizationList" => rlp.each(authorizations(transaction)?, |rlp, authorization| {
            let text = authorization.to_string();
            rlp.list(|rlp| rlp.fields(&Object::parse(&text)?, "chainId address nonce yParity r s"))
        }),
        _ => rlp.fields(transaction, name),
    })
}

pub fn write_access_list(rlp: &mut Rlp, transaction: &Object<'_>) -> Outcome {
    rlp.each(access_list(transaction)?, |rlp, entry| {
        rlp.list(|rlp| {
            rlp.bytes(entry.address).and_then(|()| rlp.each(entry.storage_keys, Rlp::bytes))
        })
    })
}

/// Frontier nodes spell the keys as Rust does.
#[derive(serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Access<'a> {
    address: &'a str,
    #[serde(alias = "storage_keys", borrow)]
    storage_keys: Vec<&'a str>,
}

pub fn access_list<'a>(transaction: &Object<'a>) -> Result<Vec<Access<'a>>, String> {
    transaction.get("accessList")
}

/// EIP-7702 authorizations as a Portal gives them.
pub fn authorizations(transaction: &Object<'_>) -> Result<Vec<Value>, String> {
    let one = |item: Object<'_>| {
        let (chain_id, signature, parity) = match item.raw("chain_id") {
            Some(_) => {
                let signature: Object<'_> = item.get("signature")?;
                let parity = u64::from(signature.get::<bool>("odd_y_parity")?);
                (format!("{:#x}", number(&item, "chain_id")), signature, parity)
            }
            None => (
                item.need("chainId")?.to_owned(),
                item.clone(),
                quantity(item.need("yParity").or(item.need("v"))?)?,
            ),
        };
        Ok(json!({
            "chainId": chain_id,
            "address": item.need("address")?,
            "nonce": number(&item, "nonce").to_string(),
            "yParity": parity,
            "r": signature.need("r")?,
            "s": signature.need("s")?,
        }))
    };
    transaction.get::<Vec<Object<'_>>>("authorizationList")?.into_iter().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As anvil 1.7.1 reported them.
    #[test]
    fn knows_the_hash_of_an_impersonated_transaction() {
        let who = format!("0x{}", "ab".repeat(20));
        let shared = json!({"from": who, "to": who, "gas": "0x5208", "value": "0x5", "input": "0x", "r": "0x0", "s": "0x0"});
        let typed = json!({
            "type": "0x2", "chainId": "0xbdb29", "nonce": "0x0", "maxFeePerGas": "0x3f493437",
            "maxPriorityFeePerGas": "0x3b9aca00", "v": "0x0",
        });
        let legacy = json!({"nonce": "0x1", "gasPrice": "0xffffffff", "v": "0x17b675"});
        for (mut own, hash) in [
            (typed, "0xcf6793d81ca6cb0f654ba8e40eca95c1c366c19ae0021d0345babe80fb403244"),
            (legacy, "0xc11b0d1d683e990ace6cf051bfa3eeac89cb76ffbac83dd4cb601de6e9d705f6"),
        ] {
            own.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
            let hash_of = |text: String| {
                let transaction = Object::parse(&text).unwrap();
                impersonated_hash(&transaction, &encode(Family::Development, &transaction).unwrap())
            };
            assert_eq!(hash_of(own.to_string()), hash.parse().ok());
            own["r"] = "0x1".into();
            assert_eq!(hash_of(own.to_string()), None);
        }
    }
}
