//! The Portal's `evm` dialect.

use std::sync::LazyLock;

use crate::chain::{
    Dialect, Format, ItemKind,
    Link::{Ancestors, Descendants, SameTransaction},
    Test,
    Wire::{Code, Float, Hex, Index, Int, Json, List, Long, Number, Text, UnixTime},
};

pub const TRANSACTIONS: usize = 1;
pub const LOGS: usize = 2;
pub const TRACES: usize = 3;
pub const STATE_DIFFS: usize = 4;

pub const ADDRESS: Format = Format::Hex(20);
const SIGHASH: Format = Format::Hex(4);
const WORD: Format = Format::Hex(32);

pub static EVM: LazyLock<Dialect> = LazyLock::new(|| Dialect {
    name: "evm",
    table_prefix: "",
    skips_numbers: false,
    kinds: vec![blocks(), transactions(), logs(), traces(), state_diffs()],
});

fn blocks() -> ItemKind {
    ItemKind::new("blocks", "block")
        .with(Long, "number")
        .with(Hex, "hash parentHash")
        .with(UnixTime, "timestamp")
        .with(
            Hex,
            "transactionsRoot? receiptsRoot? stateRoot? logsBloom? sha3Uncles? extraData? miner? \
             nonce? mixHash?",
        )
        .with(Long, "size? l1BlockNumber?")
        .with(
            Number,
            "gasLimit? gasUsed? difficulty? totalDifficulty? baseFeePerGas? blobGasUsed? \
             excessBlobGas?",
        )
        .with(List, "uncles? withdrawals?")
        .with(Hex, "withdrawalsRoot? parentBeaconBlockRoot? requestsHash?")
        .with(Number, "mainBlockGeneralGasLimit? sharedGasLimit? timestampMillisPart?")
        .unbounded("extraData")
}

fn transactions() -> ItemKind {
    ItemKind::new("transactions", "transaction")
        .with(Index, "transactionIndex")
        .with(Hex, "hash from to? input? sighash?")
        .with(
            Number,
            "nonce? value? gas? gasPrice? maxFeePerGas? maxPriorityFeePerGas? maxFeePerBlobGas? v?",
        )
        .with(Hex, "r? s?")
        .with(Int, "yParity? type?")
        .with(Long, "chainId?")
        .with(List, "accessList? blobVersionedHashes? authorizationList?")
        .with(Int, "status?")
        .with(Hex, "contractAddress? logsBloom?")
        .with(Number, "gasUsed? cumulativeGasUsed? effectiveGasPrice? blobGasUsed? blobGasPrice?")
        .with(Number, "l1Fee? l1GasPrice? l1GasUsed? l1BlobBaseFee?")
        .with(Float, "l1FeeScalar?")
        .with(Long, "l1BaseFeeScalar? l1BlobBaseFeeScalar?")
        .with(List, "calls? aaAuthorizationList?")
        .with(Json, "signature? keyAuthorization?")
        .with(Number, "nonceKey? validBefore? validAfter? feePayerV?")
        .with(Hex, "feeToken? feePayerR? feePayerS?")
        .unbounded("input")
        .keyed_by("transactionIndex")
        .in_transaction("transactionIndex")
        .filtered_by(ADDRESS, "from to")
        .filtered_by(SIGHASH, "sighash")
        .with_filter("firstNonce", "nonce", Test::AtLeast)
        .with_filter("lastNonce", "nonce", Test::AtMost)
        .related("logs", LOGS, SameTransaction)
        .related("traces", TRACES, SameTransaction)
        .related("stateDiffs", STATE_DIFFS, SameTransaction)
}

fn logs() -> ItemKind {
    ItemKind::new("logs", "log")
        .with(Index, "logIndex transactionIndex")
        .with(Hex, "transactionHash address data")
        .with_elements(Hex, "topics", "topic", 4)
        .unbounded("data")
        .keyed_by("logIndex")
        .in_transaction("transactionIndex")
        .filtered_by(ADDRESS, "address")
        .filtered_by(WORD, "topic0 topic1 topic2 topic3")
        .related("transaction", TRANSACTIONS, SameTransaction)
        .related("transactionLogs", LOGS, SameTransaction)
        .related("transactionTraces", TRACES, SameTransaction)
        .related("transactionStateDiffs", STATE_DIFFS, SameTransaction)
}

fn traces() -> ItemKind {
    let action = |variant| (variant, variant, Some("action"));
    let result = |variant, prefix| (variant, prefix, Some("result"));
    ItemKind::new("traces", "trace")
        .with(Index, "transactionIndex")
        .with(List, "traceAddress")
        .with(Code, "type")
        .with(Int, "subtraces")
        .with(Text, "error? revertReason?")
        .with_variant(action("call"), Hex, "from to input sighash")
        .with_variant(action("call"), Number, "value gas")
        .with_variant(action("call"), Code, "type callType")
        .with_variant(result("call", "callResult"), Number, "gasUsed")
        .with_variant(result("call", "callResult"), Hex, "output")
        .with_variant(action("create"), Hex, "from init")
        .with_variant(action("create"), Number, "value gas")
        .with_variant(result("create", "createResult"), Number, "gasUsed")
        .with_variant(result("create", "createResult"), Hex, "code address")
        .with_variant(action("suicide"), Hex, "address refundAddress")
        .with_variant(action("suicide"), Number, "balance")
        .with_variant(action("reward"), Hex, "author")
        .with_variant(action("reward"), Number, "value")
        .with_variant(action("reward"), Code, "type")
        .unbounded("callInput callResultOutput createInit createResultCode")
        .keyed_by("transactionIndex traceAddress")
        .in_transaction("transactionIndex")
        .in_call_tree("traceAddress")
        .filtered_by(Format::Choice(&["call", "create", "suicide", "reward"]), "type")
        .filtered_by(
            Format::Choice(&["call", "callcode", "delegatecall", "staticcall", "invalid"]),
            "callCallType",
        )
        .filtered_by(
            ADDRESS,
            "callFrom callTo createFrom createResultAddress suicideAddress suicideRefundAddress",
        )
        .filtered_by(ADDRESS, "rewardAuthor")
        .filtered_by(SIGHASH, "callSighash")
        .with_filter("callValueNonZero", "callValue", Test::NonZero)
        .with_filter("createValueNonZero", "createValue", Test::NonZero)
        .with_filter("suicideBalanceNonZero", "suicideBalance", Test::NonZero)
        .with_filter("rewardValueNonZero", "rewardValue", Test::NonZero)
        .related("transaction", TRANSACTIONS, SameTransaction)
        .related("transactionLogs", LOGS, SameTransaction)
        .related("transactionTraces", TRACES, SameTransaction)
        .related("subtraces", TRACES, Descendants)
        .related("parents", TRACES, Ancestors)
}

fn state_diffs() -> ItemKind {
    ItemKind::new("stateDiffs", "stateDiff")
        .with(Index, "transactionIndex")
        .with(Hex, "address")
        .with(Code, "key kind prev? next?")
        .unbounded("prev next")
        .keyed_by("transactionIndex address key")
        .in_transaction("transactionIndex")
        .filtered_by(ADDRESS, "address")
        .filtered_by(Format::Other(state_key), "key")
        .filtered_by(Format::Choice(&["+", "*", "-"]), "kind")
        .related("transaction", TRANSACTIONS, SameTransaction)
}

fn state_key(text: &str) -> Result<String, String> {
    let named = Format::Choice(&["balance", "code", "nonce"]).normalize(text);
    named.or_else(|why| {
        WORD.normalize(text).map_err(|_| format!("{why}, or a slot of 64 hex digits"))
    })
}
