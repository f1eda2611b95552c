//! The EVM projects under `examples/`, as they are shipped.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{Address, B256, I256, U256, address, b256, keccak256};
use serde_json::{Value, json};

use crate::{
    sim::{Chain, Log, RUNTIME, Server, TOKEN, holder, transfer},
    support::{HTTP, Process, Project, eventually, free_port},
};

/// A project under `squid run`.
struct Example {
    project: Project,
    port: u16,
    _running: (Process, Server, Server),
}

impl Example {
    fn run(name: &str, chain: &Chain) -> Self {
        let (project, port, portal, node) =
            (Project::new(""), free_port(), Server::portal(chain), Server::node(chain));
        project
            .copy_from(&format!("examples/{name}"))
            .set("PORTAL_URL", &portal.url)
            .set("RPC_URL", &node.url);
        let squid =
            project.set("FROM_BLOCK", 0).set("FACTORY_BLOCK", 0).set("API_PORT", port).start("run");
        project.wait_for_head("eth", chain);
        Self { project, port, _running: (squid, portal, node) }
    }

    #[track_caller]
    fn assert_answers(&self, query: &str, data: Value) {
        eventually(|| answer(self.port, query), Some(json!({"data": data})));
    }
}

/// `None` where no API answers.
pub fn answer(port: u16, query: &str) -> Option<Value> {
    let request = HTTP
        .post(format!("http://127.0.0.1:{port}/graphql"))
        .header("content-type", "application/json");
    let text =
        async { request.body(json!({"query": query}).to_string()).send().await?.text().await };
    RUNTIME.block_on(text).ok()?.parse().ok()
}

#[test]
fn each_example_with_entities_passes_its_fixtures() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let examples = folder.read_dir().unwrap().map(|entry| entry.unwrap());
    for example in examples.filter(|it| it.path().join("schema.graphql").exists()) {
        Project::new("")
            .copy_from(&format!("examples/{}", example.file_name().display()))
            .test("")
            .succeeds();
    }
}

#[test]
fn erc20_keeps_balances_and_the_last_approval() {
    let approve = |spender: u64, value: u64| {
        let parties = [holder(0).into_word(), holder(spender).into_word()];
        Log::new(
            TOKEN,
            "Approval(address,address,uint256)",
            &parties,
            vec![U256::from(value).into()],
        )
    };
    let chain = Chain::new(1);
    chain.mine_logs([approve(1, 9), approve(2, 8), approve(3, 0)]).mine_logs([
        approve(1, 7),
        approve(2, 0),
        approve(3, 6),
    ]);
    let example = Example::run("erc20", chain.mine(30).mine_logs([approve(1, 0), approve(3, 5)]));
    let allowances = "{ allowances(orderBy: value_ASC) { value } }";
    example.assert_answers(allowances, json!({"allowances": [{"value": "5"}]}));
    example.project.assert_equals_clean_run(&[("eth", chain.reorg(4))]);
    example.assert_answers(allowances, json!({"allowances": [{"value": "6"}, {"value": "7"}]}));
    assert_eq!(
        example.project.rows("select account_id, value from balance order by 1"),
        chain.balances()
    );
}

#[test]
fn uniswap_prices_pools_by_their_tokens_decimals() {
    const FACTORY: Address = address!("1F98431c8aD98523631AE4a59f267346ea31F984");
    let signed = |value: i64| DynSolValue::from(I256::try_from(value).unwrap());
    let created = |pool: u64, token1: u64| {
        let indexed = [holder(0).into_word(), holder(token1).into_word(), U256::from(500).into()];
        Log::new(
            FACTORY,
            "PoolCreated(address,address,uint24,int24,address)",
            &indexed,
            vec![signed(10), holder(pool).into()],
        )
    };
    let swap = |pool: u64, amount: i64, root: u64| {
        let values = vec![
            signed(amount),
            signed(-2 * amount),
            (U256::from(root) << 96usize).into(),
            signed(1),
            signed(-amount),
        ];
        let signature = "Swap(address,address,int256,int256,uint160,uint128,int24)";
        Log::new(holder(pool), signature, &[holder(9).into_word(); 2], values)
    };
    let chain = Chain::new(1);
    for (token, symbol, decimals) in [(0, "USDC", 6), (1, "WETH", 18)] {
        chain.set_view(
            holder(token),
            "symbol()",
            DynSolValue::from(symbol.to_owned()).abi_encode(),
        );
        chain.set_view(holder(token), "decimals()", signed(decimals).abi_encode());
    }
    chain
        .mine_logs([created(10, 1), swap(10, 3, 1), swap(12, 1, 1)])
        .mine_logs([swap(10, -4, 20_000)])
        .mine(15);
    let example = Example::run(
        "uniswap-v3",
        chain.mine_logs([created(11, 2), swap(11, 5, 1), swap(10, 1, 10_000)]),
    );
    let pools = "{ pools(orderBy: createdAt_ASC) { token1 { symbol } price swapCount days { volume0 volume1 } } }";
    let pool = |symbol: Option<&str>, price: Option<&str>, swaps: u8, volume: u8| {
        let day = json!({"volume0": volume.to_string(), "volume1": (2 * volume).to_string()});
        json!({"token1": {"symbol": symbol}, "price": price, "swapCount": swaps.to_string(), "days": [day]})
    };
    example.assert_answers(
        pools,
        json!({"pools": [pool(Some("WETH"), Some("0.0001"), 3, 8), pool(None, None, 1, 5)]}),
    );
    example.project.assert_equals_clean_run(&[("eth", chain.reorg(2))]);
    example.assert_answers(pools, json!({"pools": [pool(Some("WETH"), Some("0.0004"), 2, 7)]}));
}

#[test]
fn reads_keeps_balances_and_an_hourly_price() {
    let (chain, word) = (Chain::new(1), |value: u64| U256::from(value).to_be_bytes_vec());
    let token = address!("0xae7ab96520DE3A18E5e111B5EaAb095312D7fE84");
    chain.set_view(token, "balanceOf(address)", word(12));
    chain.set_view(
        address!("0x5f4eC3Df9cbd43714FE2740f5E3616155c5b8419"),
        "latestAnswer()",
        word(34),
    );
    let example =
        Example::run("reads", chain.mine_logs([transfer(token, holder(1), holder(2), U256::ONE)]));
    let balance = json!({"blockNumber": 1, "balance": "12"});
    example.assert_answers(
        "{ balances { blockNumber balance } prices { answer } }",
        json!({"balances": [balance, balance], "prices": [{"answer": "34"}]}),
    );
}

#[test]
fn uniswap_handlers_keep_prices_ticks_and_days() {
    const FACTORY: Address = address!("1F98431c8aD98523631AE4a59f267346ea31F984");
    let signed = |value: i64| DynSolValue::from(I256::try_from(value).unwrap());
    let root = |value: u64| DynSolValue::from(U256::from(value) << 96usize);
    let word = |value: u64| B256::from(U256::from(value));
    let (pool, owner) = (holder(10), holder(9).into_word());
    let created = Log::new(
        FACTORY,
        "PoolCreated(address,address,uint24,int24,address)",
        &[holder(0).into_word(), holder(1).into_word(), word(100)],
        vec![signed(1), pool.into()],
    );
    let initialized = Log::new(pool, "Initialize(uint160,int24)", &[], vec![root(1), signed(0)]);
    let minted = Log::new(
        pool,
        "Mint(address,address,int24,int24,uint128,uint256,uint256)",
        &[owner, word(0), word(2)],
        vec![holder(9).into(), signed(7), signed(1), signed(1)],
    );
    let swapped = Log::new(
        pool,
        "Swap(address,address,int256,int256,uint160,uint128,int24)",
        &[owner; 2],
        vec![signed(-250), signed(900), root(2), signed(0), signed(13_863)],
    );
    let burnt = Log::new(
        pool,
        "Burn(address,int24,int24,uint128,uint256,uint256)",
        &[owner, word(0), word(2)],
        vec![signed(7), signed(1), signed(1)],
    );
    let chain = Chain::new(1);
    chain.set_view(holder(0), "decimals()", signed(2).abi_encode());
    chain.mine_logs([created, initialized, minted]).mine_logs([swapped]).mine_logs([burnt]);
    let example = Example::run("uniswap-v3-prices", &chain);
    let day = json!({"open": "100", "close": "400", "volume0": "2.5"});
    example.assert_answers(
        "{ pools { price ticks { index } days { open close volume0 } } }",
        json!({"pools": [{"price": "400", "ticks": [], "days": [day]}]}),
    );
    example.project.wait_for_head("eth", chain.reorg(1));
    let tick = |price: &str, net: &str| json!({"price": price, "liquidityNet": net});
    example.assert_answers(
        "{ ticks(orderBy: index_ASC) { price liquidityNet } }",
        json!({"ticks": [tick("100", "7"), tick("100.020001", "-7")]}),
    );
}

#[test]
fn names_finds_a_node_by_its_hash() {
    const REGISTRY: Address = address!("00000000000C2E074eC69A0dFb2997BA6C7d2e1e");
    const ETH: B256 = b256!("93cdeb708b7545dc668eb9280176169d1c33cfd8ed6f04690a0bcc88a93fc4ae");
    let log = |signature: &str, indexed: &[B256], value: u64| {
        Log::new(REGISTRY, signature, indexed, vec![holder(value).into()])
    };
    let created = |parent: B256, label: &str| {
        log("NewOwner(bytes32,bytes32,address)", &[parent, keccak256(label)], 1)
    };
    let chain = Chain::new(1);
    chain.mine_logs([created(B256::ZERO, "eth"), created(ETH, "addr"), created(ETH, "addr")]);
    chain.mine_logs([
        log("Transfer(bytes32,address)", &[ETH], 2),
        log("NewResolver(bytes32,address)", &[ETH], 3),
    ]);
    let [owner, resolver] = [2, 3].map(|index| format!("{:#x}", holder(index)));
    let eth = json!({"owner": owner, "resolver": resolver, "subdomainCount": 1, "subdomains": [{"name": "addr.eth"}]});
    Example::run("names", &chain).assert_answers(
        r#"{ domains(where: {name_eq: "eth"}) { owner resolver subdomainCount subdomains { name } } }"#,
        json!({"domains": [eth]}),
    );
}

#[test]
fn nft_keeps_owners_and_the_metadata_that_fits() {
    const COLLECTION: Address = address!("BC4CA0EdA7647A8aB7C2061c2E118A18a936f13D");
    let moved = |from: Address, to: Address, id: u64| {
        let indexed = [from.into_word(), to.into_word(), B256::from(U256::from(id))];
        Log::new(COLLECTION, "Transfer(address,address,uint256)", &indexed, vec![])
    };
    let page = json!({"name": "Ape", "image": [], "attributes": [null, {"trait_type": "Age", "value": 3}]});
    let uri = DynSolValue::from(format!("data:application/json,{page}"));
    let (chain, nobody) = (Chain::new(1), Address::ZERO);
    chain.set_view(COLLECTION, "tokenURI(uint256)", uri.abi_encode());
    chain.mine_logs([moved(nobody, holder(1), 1), moved(nobody, holder(2), 2)]);
    chain.mine_logs([moved(holder(1), holder(2), 1), moved(holder(2), nobody, 2)]);
    let owner = json!({"id": format!("{:#x}", holder(2)), "tokenCount": 1});
    let token = json!({"owner": owner, "name": "Ape", "image": null, "traits": [{"name": "Age", "value": "3"}]});
    Example::run("nft", &chain).assert_answers(
        "{ tokens { owner { id tokenCount } name image traits { name value } } }",
        json!({"tokens": [token]}),
    );
}
