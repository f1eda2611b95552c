//! The Portal's `fuel` dialect.

use std::sync::LazyLock;

use crate::chain::{
    Dialect, Format, ItemKind,
    Link::SameTransaction,
    Test,
    Wire::{Bool, Code, Hex, Int, Json, Long, Number, Tai64},
};

const TRANSACTIONS: usize = 1;
const ID: Format = Format::Hex(32);
const RECEIPT_TYPES: [&str; 13] = [
    "CALL",
    "RETURN",
    "RETURN_DATA",
    "PANIC",
    "REVERT",
    "LOG",
    "LOG_DATA",
    "TRANSFER",
    "TRANSFER_OUT",
    "SCRIPT_RESULT",
    "MESSAGE_OUT",
    "MINT",
    "BURN",
];

pub static FUEL: LazyLock<Dialect> = LazyLock::new(|| Dialect {
    name: "fuel",
    table_prefix: "fuel_",
    skips_numbers: false,
    kinds: vec![blocks(), transactions(), receipts(), inputs(), outputs()],
});

fn blocks() -> ItemKind {
    ItemKind::new("blocks", "block")
        .with(Long, "number")
        .with(
            Hex,
            "hash prevRoot transactionsRoot applicationHash eventInboxRoot messageOutboxRoot",
        )
        .with(Tai64, "time")
        .with(Number, "daHeight")
        .with(Int, "transactionsCount")
        .with(Long, "messageReceiptCount consensusParametersVersion stateTransitionBytecodeVersion")
}

fn transactions() -> ItemKind {
    ItemKind::new("transactions", "transaction")
        .with(Int, "index")
        .with(Hex, "hash")
        .with(Code, "type txPointer?")
        .with(Bool, "isScript isCreate isMint isUpgrade isUpload")
        .with(
            Json,
            "status upgradePurpose? inputAssetIds? inputContracts? witnesses? storageSlots? \
             proofSet?",
        )
        .with(Hex, "script? scriptData? receiptsRoot? salt? bytecodeRoot? rawPayload? mintAssetId?")
        .with(
            Number,
            "scriptGasLimit? mintAmount? mintGasPrice? policiesTip? policiesWitnessLimit? \
             policiesMaxFee?",
        )
        .with(Long, "maturity? policiesMaturity?")
        .with(
            Int,
            "bytecodeWitnessIndex? subsectionIndex? subsectionsNumber? outputContractInputIndex?",
        )
        .with(
            Hex,
            "inputContractUtxoId? inputContractBalanceRoot? inputContractStateRoot? \
             inputContractContractId?",
        )
        .with(Code, "inputContractTxPointer?")
        .with(Hex, "outputContractBalanceRoot? outputContractStateRoot?")
        .unbounded("script scriptData rawPayload")
        .keyed_by("index")
        .in_transaction("index")
        .filtered_by(
            Format::Choice(&["Script", "Create", "Mint", "Upgrade", "Upload", "Blob"]),
            "type",
        )
        .related("receipts", 2, SameTransaction)
        .related("inputs", 3, SameTransaction)
        .related("outputs", 4, SameTransaction)
}

fn in_transaction(list: &'static str, selector: &'static str) -> ItemKind {
    ItemKind::new(list, selector)
        .with(Int, "transactionIndex index")
        .keyed_by("transactionIndex index")
        .in_transaction("transactionIndex")
        .related("transaction", TRANSACTIONS, SameTransaction)
}

fn receipts() -> ItemKind {
    in_transaction("receipts", "receipt")
        .with(Code, "receiptType")
        .with(
            Hex,
            "contract? contractId? to? toAddress? assetId? subId? digest? data? sender? \
             recipient? nonce?",
        )
        .with(
            Number,
            "pc? is? amount? gas? gasUsed? param1? param2? val? ptr? len? reason? result? ra? rb? \
             rc? rd?",
        )
        .unbounded("data")
        .with_filter("type", "receiptType", Test::OneOf(Format::Choice(&RECEIPT_TYPES)))
        .filtered_by(ID, "contract")
}

fn inputs() -> ItemKind {
    let (coin, contract, message) = (
        ("InputCoin", "coin", None),
        ("InputContract", "contract", None),
        ("InputMessage", "message", None),
    );
    let spendable = |kind: ItemKind, variant| {
        kind.with_variant(variant, Number, "amount predicateGasUsed")
            .with_variant(variant, Int, "witnessIndex")
            .with_variant(variant, Hex, "predicate predicateData")
    };
    [coin, message]
        .into_iter()
        .fold(in_transaction("inputs", "input").with(Code, "type"), spendable)
        .with_variant(coin, Hex, "utxoId owner assetId")
        .with_variant(coin, Code, "txPointer")
        .with_variant(contract, Hex, "utxoId balanceRoot stateRoot contractId")
        .with_variant(contract, Code, "txPointer")
        .with_variant(message, Hex, "sender recipient nonce data")
        .unbounded(
            "coinPredicate coinPredicateData messagePredicate messagePredicateData messageData",
        )
        .filtered_by(Format::Choice(&["InputCoin", "InputContract", "InputMessage"]), "type")
        .filtered_by(ID, "coinOwner coinAssetId messageSender messageRecipient")
        .with_filter("contractContract", "contractContractId", Test::OneOf(ID))
}

fn outputs() -> ItemKind {
    let (contract, created) =
        (("ContractOutput", "contract", None), ("ContractCreated", "contractCreated", None));
    let paying = |kind: ItemKind, variant| {
        kind.with_variant(variant, Hex, "to assetId").with_variant(variant, Number, "amount")
    };
    [
        ("CoinOutput", "coin", None),
        ("ChangeOutput", "change", None),
        ("VariableOutput", "variable", None),
    ]
    .into_iter()
    .fold(in_transaction("outputs", "output").with(Code, "type"), paying)
    .with_variant(contract, Int, "inputIndex")
    .with_variant(contract, Hex, "balanceRoot stateRoot")
    .with_variant(created, Hex, "contract stateRoot")
    .filtered_by(
        Format::Choice(&[
            "CoinOutput",
            "ChangeOutput",
            "VariableOutput",
            "ContractOutput",
            "ContractCreated",
        ]),
        "type",
    )
}
