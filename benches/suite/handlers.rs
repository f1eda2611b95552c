//! Handlers in TypeScript.

use std::time::Duration;

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{I256, U256};

use crate::{
    chains::{DENSE, PER_BLOCK, of_logs, random_transfer, scaled},
    measure::{self, Backfill, median},
    sim::{Chain, ECHO, Fault, Log, Server, TOKEN, holder},
    support::{Project, TRANSFERS, manifest},
};

const POOLS: u64 = 500;
pub const BALANCES: &str = "
    db.Balance.set({ id: event.from, value: (db.Balance.get(event.from)?.value ?? 0n) - event.value });
    db.Balance.set({ id: event.to, value: (db.Balance.get(event.to)?.value ?? 0n) + event.value });";

/// Its handler has this body.
pub fn project(body: &str, more: &str) -> Project {
    let project = Project::new("");
    let handler = format!(
        "import {{ on }} from 'squid'; on('transfers', ({{ event, db, read }}) => {{ {body} }});"
    );
    project
        .with_balances(&manifest(&[TRANSFERS, "handlers: handlers.ts", more]))
        .write("handlers.ts", handler);
    project
}

/// `check` looks at each result.
fn timed(chain: &Chain, project: impl Fn() -> Project, check: impl Fn(&Project)) -> String {
    let (portal, head) = (Server::portal(chain), chain.head().number);
    let run = || {
        let project = project();
        project.set("PORTAL_URL", &portal.url).set("TO", head).set("TO_BLOCK", head);
        let run = measure::command(&project, "process");
        check(&project);
        Backfill { run, rows: head * PER_BLOCK, floor: None }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

pub fn balances() -> String {
    let truth = DENSE.balances();
    timed(&DENSE, || project(BALANCES, ""), |it| assert!(it.rows(Project::BALANCE_ROWS) == truth))
}

/// `squid migrate` after a change to the handler that changes every balance.
pub fn rebuild() -> String {
    let (project, portal) = (project(BALANCES, ""), Server::portal(&DENSE));
    project.set("PORTAL_URL", &portal.url).set("TO", DENSE.head().number);
    measure::command(&project, "process");
    let run = || {
        project.edit("handlers.ts", "0n) + ", "0n) + 1n + ");
        let run = measure::command(&project, "migrate");
        Backfill { run, rows: DENSE.head().number * PER_BLOCK, floor: None }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

/// Of a million holders.
pub fn many_holders() -> String {
    let anyone = || holder(fastrand::u64(..scaled(1_000_000)));
    let transfer = |at| crate::sim::transfer(TOKEN, anyone(), anyone(), U256::from(at));
    let chain = of_logs(Chain::new(1).unproven(), 20_000, transfer);
    let truth = chain.balances();
    timed(&chain, || project(BALANCES, ""), |it| assert!(it.rows(Project::BALANCE_ROWS) == truth))
}

/// A call at each transfer, to a node that takes 200 ms for a request.
pub fn reads() -> String {
    let chain = of_logs(Chain::new(1).unproven(), 6000, |_| random_transfer());
    let node = Server::node(&chain);
    node.fail(Fault::Slow(Duration::from_millis(200)));
    let sources = format!(
        "sources: [{{type: portal, url: '${{PORTAL_URL}}'}}, {{type: rpc, url: '{}', capacity: 200}}]",
        node.url
    );
    let body = format!(
        "const left = read({{ address: '{ECHO}', function: 'allowance(address, address) returns (uint256)', args: [event.from, event.to] }});
        db.Balance.set({{ id: 'answered', value: (db.Balance.get('answered')?.value ?? 0n) + (left === null ? 0n : 1n) }});"
    );
    let events = (chain.head().number * PER_BLOCK).to_string();
    timed(
        &chain,
        || project(&body, &sources),
        |it| assert_eq!(it.rows("select value from balance"), [&*events]),
    )
}

/// The example that prices Uniswap v3's pools, on swaps in 500 of them.
pub fn prices() -> String {
    let signed = |value: i64| DynSolValue::from(I256::try_from(value).unwrap());
    let log = |at: u64| match at {
        ..POOLS => {
            let indexed = [
                holder(POOLS).into_word(),
                holder(POOLS + 1 + at).into_word(),
                U256::from(500).into(),
            ];
            Log::new(
                TOKEN,
                "PoolCreated(address,address,uint24,int24,address)",
                &indexed,
                vec![signed(10), holder(at).into()],
            )
        }
        _ => {
            let amounts = [fastrand::i64(0..), fastrand::i64(..0)].map(signed);
            let root = U256::from(fastrand::u128(1 << 90..1 << 100)).into();
            let values = amounts.into_iter().chain([root, signed(1 << 60), signed(7)]).collect();
            let signature = "Swap(address,address,int256,int256,uint160,uint128,int24)";
            Log::new(
                holder(fastrand::u64(..POOLS)),
                signature,
                &[holder(at).into_word(); 2],
                values,
            )
        }
    };
    let chain = of_logs(Chain::new(1).unproven(), 6000, log);
    let node = Server::node(&chain);
    let project = || {
        let project = Project::new("");
        project.copy_from("examples/uniswap-v3-prices").set("DATABASE_URL", project.get("DB_URL"));
        project.set("RPC_URL", &node.url).set("FACTORY", TOKEN).set("FROM_BLOCK", 0);
        project
    };
    let swaps = (chain.head().number * PER_BLOCK - POOLS).to_string();
    timed(&chain, project, |it| {
        assert_eq!(it.rows("select sum(swap_count) from pool_day"), [&*swaps]);
    })
}
