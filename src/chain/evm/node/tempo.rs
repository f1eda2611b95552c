//! Tempo's own transaction type: batched calls, and signatures by passkeys and access keys.

use alloy_primitives::{Address, B256, keccak256};
use serde_json::{Map, Value, json};

use super::{
    quantity,
    rlp::{Outcome, Rlp, decode},
    transaction::{number, parity, recover, write_access_list},
};
use crate::support::json::Object;

pub const TYPE: u64 = 0x76;
const KEY_TYPES: [&str; 3] = ["secp256k1", "p256", "webAuthn"];

fn objects<'a>(object: &Object<'a>, name: &str) -> Result<Vec<Object<'a>>, String> {
    object.get(name)
}

/// The transaction's fields: as its sender signs them, or whole.
pub fn write(rlp: &mut Rlp, transaction: &Object<'_>, for_signing: bool) -> Outcome {
    rlp.fields(transaction, "chainId maxPriorityFeePerGas maxFeePerGas gas")?;
    rlp.each(objects(transaction, "calls")?, |rlp, call| {
        rlp.list(|rlp| rlp.fields(&call, "to value input"))
    })?;
    write_access_list(rlp, transaction)?;
    rlp.fields(transaction, "nonceKey nonce validBefore validAfter")?;
    match transaction.get::<Option<Object<'_>>>("feePayerSignature")? {
        // The sender leaves the token to the fee payer, and marks that there is one.
        Some(_) if for_signing => rlp.0.extend([alloy_rlp::EMPTY_STRING_CODE, 0]),
        Some(payer) => {
            rlp.fields(transaction, "feeToken")
                .and_then(|()| rlp.list(|rlp| rlp.fields(&payer, "v r s")))?;
        }
        None => rlp.fields(transaction, "feeToken feePayerSignature")?,
    }
    rlp.each(objects(transaction, "aaAuthorizationList")?, |rlp, authorization| {
        rlp.list(|rlp| {
            rlp.fields(&authorization, "chainId address nonce")
                .and_then(|()| write_signature(rlp, &authorization))
        })
    })?;
    if let Some(key) = transaction.get::<Option<Object<'_>>>("keyAuthorization")? {
        rlp.list(|rlp| {
            rlp.list(|rlp| write_key(rlp, &key)).and_then(|()| write_signature(rlp, &key))
        })?;
    }
    if for_signing { Ok(()) } else { write_signature(rlp, transaction) }
}

fn write_key(rlp: &mut Rlp, key: &Object<'_>) -> Outcome {
    rlp.fields(key, "chainId")?;
    rlp.value(key_type(key.need("keyType")?)?)?;
    rlp.fields(key, "keyId")?;
    // Absent fields at the end are left out.
    let optional = ["expiry", "limits", "allowedCalls", "witness", "isAdmin", "account"];
    let count = optional
        .iter()
        .rposition(|name| key.raw(name).is_some_and(|json| json != "false"))
        .map_or(0, |last| last + 1);
    optional[..count].iter().try_for_each(|&name| match (name, key.raw(name)) {
        ("limits", Some(_)) => rlp.each(objects(key, name)?, |rlp, limit| {
            rlp.list(|rlp| {
                rlp.fields(
                    &limit,
                    if number(&limit, "period").is_zero() {
                        "token limit"
                    } else {
                        "token limit period"
                    },
                )
            })
        }),
        ("allowedCalls", Some(_)) => rlp.each(objects(key, name)?, |rlp, scope| {
            rlp.list(|rlp| {
                rlp.fields(&scope, "target")?;
                rlp.each(objects(&scope, "selectorRules")?, |rlp, rule| {
                    rlp.list(|rlp| {
                        rlp.fields(&rule, "selector").and_then(|()| {
                            rlp.each(rule.get::<Vec<&str>>("recipients")?, Rlp::bytes)
                        })
                    })
                })
            })
        }),
        _ => rlp.fields(key, name),
    })
}

fn key_type(name: &str) -> Result<u8, String> {
    KEY_TYPES
        .iter()
        .position(|known| *known == name)
        .map(|at| at as u8)
        .ok_or_else(|| "a signature's type is not known".into())
}

fn write_signature(rlp: &mut Rlp, signed: &Object<'_>) -> Outcome {
    let mut signature: Object<'_> = signed.get("signature")?;
    let mut bytes = vec![];
    if let Some(user) = signature.plain("userAddress") {
        bytes.push(if signature.plain("version") == Some("v2") { 4 } else { 3 });
        bytes.extend(decode(user)?);
        signature = signature.get("signature")?;
    }
    let words = |names: &[&str]| {
        names
            .iter()
            .flat_map(|name| number(&signature, name).to_be_bytes::<32>())
            .collect::<Vec<_>>()
    };
    let with_key = words(&["r", "s", "pubKeyX", "pubKeyY"]);
    bytes.extend(match key_type(signature.need("type")?)? {
        0 => [words(&["r", "s"]), vec![27 + u8::from(parity(&signature)?)]].concat(),
        1 => [vec![1], with_key, vec![signature.get::<bool>("preHash")?.into()]].concat(),
        _ => [vec![2], decode(signature.need("webauthnData")?)?, with_key].concat(),
    });
    rlp.value(&bytes[..])
}

/// Only a secp256k1 signature is checked here. The others name their signer, and the transaction
/// root covers that.
pub fn sender(signature: &Object<'_>, hash: B256) -> Result<Address, String> {
    match (signature.plain("userAddress"), signature.plain("type")) {
        (Some(user), _) => user.parse().map_err(|_| "`userAddress` is not an address".into()),
        (_, Some("secp256k1")) => recover(signature, hash),
        _ => Ok(Address::from_word(keccak256(
            ["pubKeyX", "pubKeyY"].map(|name| number(signature, name).to_be_bytes::<32>()).concat(),
        ))),
    }
}

/// The value of one of Tempo's fields as a Portal gives it.
pub fn normalize(transaction: &Object<'_>, field: &str) -> Result<Option<Value>, String> {
    if let Some(part) = field.strip_prefix("feePayer") {
        return transaction.get::<Object<'_>>("feePayerSignature")?.get(&part.to_lowercase());
    }
    let list = |object: &Object<'_>, name, each: &dyn Fn(&Object<'_>) -> Result<Value, String>| {
        objects(object, name)?.iter().map(each).collect::<Result<Value, _>>()
    };
    let value = match field {
        _ if transaction.raw(field).is_none() => return Ok(None),
        "calls" => {
            list(transaction, field, &|call| pick(call, "to value input").map(Value::Object))?
        }
        "signature" => portal_signature(&transaction.get(field)?)?,
        "aaAuthorizationList" => list(transaction, field, &|authorization| {
            let mut value = pick(authorization, "chainId address")?;
            value.insert("nonce".into(), quantity(authorization.need("nonce")?)?.into());
            value.insert("signature".into(), portal_signature(&authorization.get("signature")?)?);
            Ok(value.into())
        })?,
        _ => {
            let key: Object<'_> = transaction.get(field)?;
            let mut value = pick(&key, "chainId keyType keyId expiry")?;
            value.insert(
                "limits".into(),
                list(&key, "limits", &|limit| pick(limit, "token limit").map(Value::Object))?,
            );
            value.insert("signature".into(), primitive(&key.get("signature")?)?);
            value.into()
        }
    };
    Ok(Some(value))
}

fn pick(object: &Object<'_>, names: &str) -> Result<Map<String, Value>, String> {
    names.split(' ').map(|name| Ok((name.to_owned(), object.get(name)?))).collect()
}

fn portal_signature(signature: &Object<'_>) -> Result<Value, String> {
    let inner = signature.get::<Option<Object<'_>>>("signature")?;
    let primitive = primitive(inner.as_ref().unwrap_or(signature))?;
    Ok(
        json!({"primitive": primitive, "userAddress": signature.plain("userAddress"), "version": signature.plain("version")}),
    )
}

fn primitive(signature: &Object<'_>) -> Result<Value, String> {
    let mut value = pick(signature, "r s pubKeyX pubKeyY preHash webauthnData")?;
    value.insert("sigType".into(), signature.need("type")?.into());
    for name in ["yParity", "v"] {
        value.insert(name.into(), signature.plain(name).map(quantity).transpose()?.into());
    }
    Ok(value.into())
}
