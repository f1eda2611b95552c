//! The Portal's `solana` dialect.

use std::sync::LazyLock;

use itertools::Itertools;

use crate::{
    chain::{
        Dialect, Filter, Format, Item, ItemKind,
        Link::{Ancestors, Descendants, SameCall, SameTransaction},
        Test,
        Wire::{Bool, Code, Hex, Int, Json, Label, List, Long, Number, QuotedText, Text, UnixTime},
    },
    support::json::excerpt,
};

pub const TRANSACTIONS: usize = 1;
pub const INSTRUCTIONS: usize = 2;
pub const LOGS: usize = 3;
const BALANCES: usize = 4;
const TOKEN_BALANCES: usize = 5;

pub const PUBLIC_KEY: Format = Format::Other(public_key);
const MAX_PREFIX_BYTES: usize = 16;
const MAX_MENTIONS: usize = 10;

/// The Portal tests these against a bloom filter only, so false matches come, and are dropped here.
const MENTIONS: Test = Test::Custom {
    format: PUBLIC_KEY,
    passes: |filter, item, keys| {
        filter
            .reads
            .iter()
            .filter_map(|&field| item.get(field))
            .flat_map(strings)
            .any(|key| is_among(keys, key))
    },
    split: |keys| keys.chunks(MAX_MENTIONS).map(<[_]>::to_vec).collect(),
};

pub static SOLANA: LazyLock<Dialect> = LazyLock::new(|| Dialect {
    name: "solana",
    table_prefix: "solana_",
    skips_numbers: true,
    kinds: vec![
        blocks(),
        transactions(),
        instructions(),
        logs(),
        balances(),
        token_balances(),
        rewards(),
    ],
});

fn blocks() -> ItemKind {
    ItemKind::new("blocks", "block")
        .with(Long, "number")
        .with(Code, "hash parentHash")
        .with(Long, "parentNumber height?")
        .with(UnixTime, "timestamp?")
}

fn transactions() -> ItemKind {
    ItemKind::new("transactions", "transaction")
        .with(Int, "transactionIndex")
        .with(List, "signatures accountKeys addressTableLookups?")
        .with(Json, "loadedAddresses? err?")
        .with(Code, "version feePayer recentBlockhash")
        .with(Int, "numRequiredSignatures numReadonlySignedAccounts numReadonlyUnsignedAccounts")
        .with(Number, "fee computeUnitsConsumed?")
        .with(Bool, "hasDroppedLogMessages")
        .keyed_by("transactionIndex")
        .in_transaction("transactionIndex")
        .filtered_by(PUBLIC_KEY, "feePayer")
        .with_filter("mentionsAccount", "accountKeys loadedAddresses", MENTIONS)
        .related("instructions", INSTRUCTIONS, SameTransaction)
        .related("logs", LOGS, SameTransaction)
        .related("balances", BALANCES, SameTransaction)
        .related("tokenBalances", TOKEN_BALANCES, SameTransaction)
}

fn instructions() -> ItemKind {
    let at_position =
        Test::Custom { format: PUBLIC_KEY, passes: has_account, split: |keys| vec![keys.to_vec()] };
    // Given prefixes of several lengths at once, the Portal drops instructions that are shorter
    // than the longest.
    let by_length = |prefixes: &[String]| {
        prefixes.iter().cloned().into_group_map_by(String::len).into_values().sorted().collect()
    };
    let mut kind = ItemKind::new("instructions", "instruction")
        .with(Int, "transactionIndex")
        .with(List, "instructionAddress")
        .with(Code, "programId")
        .with(List, "accounts")
        .with(Code, "data")
        .with(Hex, "d1? d2? d4? d8?")
        .with(QuotedText, "error?")
        .with(Number, "computeUnitsConsumed?")
        .with(Bool, "isCommitted hasDroppedLogMessages")
        .unbounded("data")
        .keyed_by("transactionIndex instructionAddress")
        .in_transaction("transactionIndex")
        .in_call_tree("instructionAddress")
        .filtered_by(PUBLIC_KEY, "programId")
        .filtered_by(Format::Hex(1), "d1")
        .filtered_by(Format::Hex(2), "d2")
        .filtered_by(Format::Hex(4), "d4")
        .filtered_by(Format::Hex(8), "d8")
        .with_filter(
            "discriminator",
            "data d8",
            Test::Custom { format: Format::Other(prefix), passes: has_prefix, split: by_length },
        )
        .with_filter("mentionsAccount", "accounts", MENTIONS)
        .with_filter("isCommitted", "isCommitted", Test::Is)
        .related("transaction", TRANSACTIONS, SameTransaction)
        .related("transactionInstructions", INSTRUCTIONS, SameTransaction)
        .related("transactionBalances", BALANCES, SameTransaction)
        .related("transactionTokenBalances", TOKEN_BALANCES, SameTransaction)
        .related("innerInstructions", INSTRUCTIONS, Descendants)
        .related("parentInstructions", INSTRUCTIONS, Ancestors)
        .related("logs", LOGS, SameCall);
    kind.exclusive_filters = &["d1", "d2", "d4", "d8", "discriminator"];
    (0..16).fold(kind, |kind, at| kind.with_filter(&format!("a{at}"), "accounts", at_position))
}

fn logs() -> ItemKind {
    ItemKind::new("logs", "log")
        .with(Int, "transactionIndex logIndex")
        .with(List, "instructionAddress")
        .with(Code, "programId kind")
        .with(Text, "message")
        .keyed_by("transactionIndex logIndex")
        .in_transaction("transactionIndex")
        .in_call_tree("instructionAddress")
        .filtered_by(PUBLIC_KEY, "programId")
        .filtered_by(Format::Choice(&["log", "data", "other"]), "kind")
        .related("transaction", TRANSACTIONS, SameTransaction)
        .related("instruction", INSTRUCTIONS, SameCall)
}

fn of_account(list: &'static str, selector: &'static str) -> ItemKind {
    ItemKind::new(list, selector)
        .with(Int, "transactionIndex")
        .with(Code, "account")
        .keyed_by("transactionIndex account")
        .in_transaction("transactionIndex")
        .filtered_by(PUBLIC_KEY, "account")
        .related("transaction", TRANSACTIONS, SameTransaction)
        .related("transactionInstructions", INSTRUCTIONS, SameTransaction)
}

fn balances() -> ItemKind {
    of_account("balances", "balance").with(Number, "pre post")
}

fn token_balances() -> ItemKind {
    of_account("tokenBalances", "tokenBalance")
        .with(Code, "preMint? postMint? preOwner? postOwner? preProgramId? postProgramId?")
        .with(Int, "preDecimals? postDecimals?")
        .with(Number, "preAmount? postAmount?")
        .filtered_by(PUBLIC_KEY, "preMint postMint preOwner postOwner preProgramId postProgramId")
        .related("transactionBalances", BALANCES, SameTransaction)
        .related("transactionTokenBalances", TOKEN_BALANCES, SameTransaction)
}

fn rewards() -> ItemKind {
    ItemKind::new("rewards", "reward")
        .with(Code, "pubkey")
        .with(Label, "rewardType?")
        .with(Number, "lamports postBalance")
        .with(Int, "commission?")
        .keyed_by("pubkey rewardType")
        .filtered_by(PUBLIC_KEY, "pubkey")
}

/// The strings in JSON that has no escapes.
pub fn strings(json: &str) -> impl Iterator<Item = &str> {
    json.split('"').skip(1).step_by(2)
}

fn is_among(sorted: &[String], wanted: &str) -> bool {
    sorted.binary_search_by(|known| known.as_str().cmp(wanted)).is_ok()
}

fn has_account(filter: &Filter, item: Item<'_>, keys: &[String]) -> bool {
    let account =
        filter.name[1..].parse().ok().and_then(|at| strings(item.get(filter.reads[0])?).nth(at));
    account.is_some_and(|account| is_among(keys, account))
}

/// Base58 is slow to decode, so the first eight bytes decide where they can.
fn has_prefix(filter: &Filter, item: Item<'_>, prefixes: &[String]) -> bool {
    let whole = || {
        item.get(filter.reads[0])
            .and_then(decode_data)
            .map(const_hex::encode_prefixed)
            .unwrap_or_default()
    };
    match item.get(filter.reads[1]) {
        Some(start) => prefixes.iter().any(|prefix| {
            start.starts_with(prefix) || (prefix.starts_with(start) && whole().starts_with(prefix))
        }),
        None => Some(whole())
            .is_some_and(|whole| prefixes.iter().any(|prefix| whole.starts_with(prefix))),
    }
}

/// Decoding takes time by the square of the length, and no instruction holds more than 10 KiB.
pub fn decode_data(base58: &str) -> Option<Vec<u8>> {
    (base58.len() <= 16 << 10).then(|| bs58::decode(base58).into_vec().ok())?
}

fn public_key(text: &str) -> Result<String, String> {
    match decode_data(text) {
        Some(bytes) if bytes.len() == 32 => Ok(text.into()),
        _ => Err(format!(
            "`{}` is not a Solana address: write its 32 bytes in base58, minding the letter case",
            excerpt(text)
        )),
    }
}

fn prefix(text: &str) -> Result<String, String> {
    Format::Hex((text.len().saturating_sub(2) / 2).min(MAX_PREFIX_BYTES)).normalize(text).map_err(
        |_| {
            format!(
                "`{}` is not the start of an instruction's data: write 0x and up to \
                 {MAX_PREFIX_BYTES} whole bytes of hex",
                excerpt(text)
            )
        },
    )
}
