//! Finalized history, from an empty database to the process's exit.

use std::{
    fs,
    time::{Duration, Instant},
};

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{B256, U256};
use itertools::Itertools;

use crate::{
    chains::{self, DENSE, PER_BLOCK, of_logs, of_transactions, scaled},
    measure::{self, Backfill, bare_copy, median},
    sim::{Call, Chain, ECHO, Fault, Log, Server, TOKEN, Transaction, holder},
    support::{BALANCES, Project, TRANSFERS, manifest},
};

fn log_count(chain: &Chain) -> u64 {
    chain.blocks().iter().map(|block| block.logs().count() as u64).sum()
}

fn prepare(project: &Project, chain: &Chain, server: &Server) {
    project.set("PORTAL_URL", &server.url).set("TO", chain.head().number);
}

/// `process` in a new project each time. Where the number of rows is known, it must store just
/// those.
pub fn timed(expected: Option<u64>, project: impl Fn() -> Project) -> String {
    let run = || {
        let project = project();
        let run = measure::command(&project, "process");
        let (rows, floor) = bare_copy(&project);
        assert_eq!(rows, expected.unwrap_or(rows));
        Backfill { run, rows, floor: Some(floor) }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

fn to_postgres(parts: &[&str], chain: &Chain, server: &Server, rows: u64) -> String {
    timed(Some(rows), || {
        let project = Project::new(&manifest(parts));
        prepare(&project, chain, server);
        project
    })
}

fn from_portal(parts: &[&str], chain: &Chain) -> String {
    to_postgres(parts, chain, &Server::portal(chain), log_count(chain))
}

pub fn transfers() -> String {
    from_portal(&[TRANSFERS], &DENSE)
}

pub fn from_node(backfill: &str, chain: &Chain) -> String {
    let node = Server::node(chain);
    let source = format!("sources: [{{type: rpc, url: '{}', backfill: {backfill}}}]", node.url);
    to_postgres(&[TRANSFERS, &source], chain, &node, log_count(chain))
}

/// From a node that takes 400 ms for a request.
pub fn from_far_node(settings: &str) -> String {
    let node = Server::node(&DENSE);
    node.fail(Fault::Slow(Duration::from_millis(400)));
    let source = format!("sources: [{{type: rpc, url: '{}', {settings}}}]", node.url);
    to_postgres(&[TRANSFERS, &source], &DENSE, &node, log_count(&DENSE))
}

/// Ten children, which make one in a hundred of a million transfers, and the same ten listed.
pub fn few_children() -> String {
    let log = |at: u64| match at % 100_000 {
        0 => Log::new(TOKEN, "Created(address)", &[holder(at / 100_000).into_word()], vec![]),
        own => {
            let token = holder(if own % 100 == 0 { at / 100_000 } else { 10 + own });
            Log { address: token, ..chains::random_transfer() }
        }
    };
    let chain = of_logs(Chain::new(1).unproven(), 20_000, log);
    let listed = format!("address: [{}]", (0..scaled(10)).map(holder).join(", "));
    let figures = ["factory: {table: children, column: child}", &listed].map(|contracts| {
        let events = format!(
            "events:
  - {{table: children, address: {TOKEN}, signature: Created(address indexed child)}}
  - {{table: transfers, {contracts}, signature: 'Transfer(address indexed, address indexed, uint256)'}}"
        );
        let portal = Server::portal(&chain);
        let run = || {
            let (project, before) = (Project::new(&manifest(&[&events])), portal.bytes());
            prepare(&project, &chain, &portal);
            (measure::command(&project, "process").seconds, portal.bytes() - before)
        };
        let (seconds, bytes) = median(run, |(seconds, _)| *seconds);
        format!("{seconds:.2} s, {:.1} MB", bytes as f64 / 1e6)
    });
    format!("{}; listed: {}", figures[0], figures[1])
}

/// The dense chain and its balances, stored.
pub fn with_balances(portal: &Server) -> (Project, measure::Run) {
    let project = Project::new("");
    prepare(project.with_balances(&manifest(&[TRANSFERS, BALANCES])), &DENSE, portal);
    let run = measure::command(&project, "process");
    (project, run)
}

pub fn balances() -> String {
    let (portal, truth) = (Server::portal(&DENSE), DENSE.balances());
    let run = || {
        let (project, run) = with_balances(&portal);
        assert!(project.rows(Project::BALANCE_ROWS) == truth);
        let (rows, copy) = bare_copy(&project);
        project.rows("truncate balance; analyze transfers; set work_mem = '64MB'");
        let started = Instant::now();
        project
            .rows(&fs::read_to_string(project.path("balances.sql")).unwrap().replace("batch_", ""));
        Backfill { run, rows, floor: Some(copy + started.elapsed().as_secs_f64()) }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

/// `squid migrate` after the mapping has changed.
pub fn rebuild() -> String {
    let (project, _) = with_balances(&Server::portal(&DENSE));
    let run = || {
        project.edit("balances.sql", "sum(delta)", "1 * sum(delta)");
        Backfill {
            run: measure::command(&project, "migrate"),
            rows: log_count(&DENSE),
            floor: None,
        }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

pub fn to_files(format: &str) -> String {
    let portal = Server::portal(&DENSE);
    let run = || {
        let project = Project::without_database(&manifest(&[
            TRANSFERS,
            &format!("files: {{dest: data, format: {format}}}"),
        ]));
        project.set("PORTAL_URL", &portal.url).set("TO", DENSE.head().number);
        Backfill {
            run: measure::command(&project, "process"),
            rows: log_count(&DENSE),
            floor: None,
        }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

/// Transactions, each with three traces.
pub fn raw() -> String {
    let call = || Call {
        to: holder(fastrand::u64(..1000)),
        input: (0..4 + 32 * fastrand::usize(..8)).map(|_| fastrand::u8(..)).collect(),
        failed: false,
    };
    let transaction = |at| Transaction {
        from: holder(at),
        call: call(),
        inner: vec![call(), call()],
        logs: vec![],
    };
    let chain = of_transactions(Chain::new(1).unproven(), 5000, PER_BLOCK, transaction);
    let items = "transactions: [{include: [traces]}]
fields:
  transaction: [hash, from, to, input, value, nonce, gas, gasUsed, status]
  trace: [callFrom, callTo, callInput, callValue, callGas, callResultGasUsed, error]";
    to_postgres(&[items], &chain, &Server::portal(&chain), scaled(5000) * (4 * PER_BLOCK + 1))
}

pub fn many_events() -> String {
    let log = |at: u64| {
        let signature = format!("E{}(address,uint256)", fastrand::u8(..200));
        Log::new(TOKEN, &signature, &[holder(at).into_word()], vec![U256::from(at).into()])
    };
    let event = |at| {
        format!(
            "  - {{table: e{at}, address: {TOKEN}, signature: 'E{at}(address indexed who, uint256 value)'}}"
        )
    };
    from_portal(
        &["events:", &(0..200).map(event).join("\n")],
        &of_logs(Chain::new(1).unproven(), 20_000, log),
    )
}

/// Twelve numbers, a string, bytes and an array of structs.
pub fn wide_events() -> String {
    let signature = format!("Wide({}string,bytes,(address,uint256)[])", "uint256,".repeat(12));
    let log = |at: u64| {
        let number = || DynSolValue::from(U256::from(fastrand::u128(..)));
        let pairs = (0..at % 5).map(|_| DynSolValue::Tuple(vec![holder(at).into(), number()]));
        let dynamic = [
            "text ".repeat(at as usize % 20).into(),
            vec![7; at as usize % 100].into(),
            DynSolValue::Array(pairs.collect()),
        ];
        Log::new(TOKEN, &signature, &[], (0..12).map(|_| number()).chain(dynamic).collect())
    };
    from_portal(
        &[&format!("events: [{{table: wide, signature: '{signature}'}}]")],
        &of_logs(Chain::new(1).unproven(), 4000, log),
    )
}

/// A million children, and an event from one of them for each.
pub fn factory() -> String {
    let log = |at: u64| match at % 2 {
        0 => Log::new(TOKEN, "Created(address)", &[holder(at / 2).into_word()], vec![]),
        _ => Log::new(holder(fastrand::u64(..=at / 2)), "Ping(bytes32)", &[B256::ZERO], vec![]),
    };
    let events = format!(
        "events:
  - {{table: children, address: {TOKEN}, signature: Created(address indexed child)}}
  - {{table: pings, factory: {{table: children, column: child}}, signature: Ping(bytes32 indexed tag)}}"
    );
    from_portal(&[&events], &of_logs(Chain::new(1).unproven(), 40_000, log))
}

/// A call at each transfer, to a node that takes 200 ms for a request.
pub fn reads() -> String {
    let chain = of_logs(Chain::new(1).unproven(), 10_000, |_| chains::random_transfer());
    let (portal, node) = (Server::portal(&chain), Server::node(&chain));
    node.fail(Fault::Slow(Duration::from_millis(200)));
    let reads = format!(
        "sources: [{{type: portal, url: '{}'}}, {{type: rpc, url: '{}', capacity: 200}}]
reads:
  - table: allowances
    on: transfers
    address: {ECHO}
    function: allowance(address owner, address spender) returns (uint256 remaining)
    args: [$from, $to]",
        portal.url, node.url
    );
    let run = || {
        let project = Project::new(&manifest(&[TRANSFERS, &reads]));
        prepare(&project, &chain, &portal);
        let (run, rows) = (measure::command(&project, "process"), log_count(&chain));
        assert_eq!(project.rows("select count(remaining) from allowances"), [rows.to_string()]);
        Backfill { run, rows, floor: None }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

/// `squid run` on ten chains that share one table and one entity, with a tenth of the dense chain's
/// rows each.
pub fn ten_chains() -> String {
    let chain = of_logs(Chain::new(1).unproven(), 2000, |_| chains::random_transfer());
    let portal = Server::portal(&chain);
    let others = (1..10).map(|at| format!("  eth{at}: *eth\n")).join("");
    let run = || {
        let project = Project::new("");
        project.with_balances(
            &(manifest(&[TRANSFERS, BALANCES]).replace("eth:", "eth: &eth") + &others),
        );
        project.edit("balances.sql", "select holder", "select chain || holder");
        project.edit("balances.sql", "by holder", "by chain, holder");
        prepare(&project, &chain, &portal);
        let run = measure::command(&project, "run");
        let rows = project.rows("select count(*) from transfers")[0].parse().unwrap();
        let retries = project
            .rows("select xact_rollback from pg_stat_database where datname = current_database()");
        (Backfill { run, rows, floor: None }, retries.concat())
    };
    let (backfill, retries) = median(run, |(backfill, _)| backfill.run.seconds);
    format!("{backfill} (the parent alone), {retries} transactions tried again")
}
