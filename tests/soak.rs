//! The whole binary under seeded source faults, reorgs, kills and database crashes, against the
//! truth of two chains that share their balances. `SOAK_SEEDS=0..500 cargo test soak` runs more
//! seeds, and `SOAK_SQUID` names another build.

use std::{fs, thread::sleep, time::Duration};

use itertools::Itertools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use url::Url;

use crate::{
    handlers::ADD,
    mocks::{Gateway, Terms},
    sim::{Chain, Fault, Mood, Receiver, Server, WITNESS},
    support::{BALANCES, Connection, Project, STANDBY, TRANSFERS, eventually, manifest},
};

const STEPS: usize = 40;
const FINALITY: u64 = 12;
const STREAM: &str =
    "streams: [{name: hook, url: '${HOOK}', tables: transfers, from: 0, messageKb: 4}]";

#[test]
fn after_any_faults_the_tables_equal_the_chain() {
    let seeds = std::env::var("SOAK_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").expect("SOAK_SEEDS looks like 0..500");
    // An embedded server of its own, which it is free to crash.
    let project = Project::without_database("");
    std::env::var_os("SOAK_SQUID").into_iter().for_each(|program| project.use_program(program));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        soak(&project, seed);
    }
}

fn soak(project: &Project, seed: u64) {
    let (mut random, chain) =
        (fastrand::Rng::with_seed(seed), Chain::new(seed).with_finality(FINALITY));
    let (portal, node) = (Server::portal(chain.mine(random.u64(1..200))), Server::node(&chain));
    let second = Chain::new(!seed).with_finality(FINALITY);
    let second_portal = Server::portal(second.mine(random.u64(1..50)));
    let code = |bit: u64| if seed >> bit & 1 == 0 { BALANCES } else { "handlers: balances.ts" };
    let reads = format!(
        "reads: [{{table: seen, on: transfers, address: {WITNESS}, function: 'seen() returns (bytes32 hash)'}}]"
    );
    let base = manifest(&[
        TRANSFERS,
        &format!("sources: [{{type: portal, url: '{}'}}]", second_portal.url),
        code(1),
    ]);
    let eth = manifest(&[TRANSFERS, STANDBY, code(0), &reads, STREAM]);
    project.with_balances(&(eth + &base.replace("chains:\n  eth:", "  base:")));
    let metered = |server: &Server, limit| {
        Gateway::new(&server.url, Terms { calls_per_second: Some(limit), ..Terms::default() })
    };
    let (gateways, receiver) = ([metered(&portal, 60), metered(&node, 400)], Receiver::start());
    let urls =
        if random.bool() { [&gateways[0].url, &gateways[1].url] } else { [&portal.url, &node.url] };
    project.write(
        "balances.ts",
        format!("import {{ on }} from 'squid'; on('transfers', ({{ event, db }}) => {{ {ADD} }});"),
    );
    project.set("PORTAL_URL", urls[0]).set("RPC_URL", urls[1]).set("HOOK", &receiver.url);
    let keeper = project.start("sql --url");
    eventually(|| keeper.stdout().ends_with('\n'), true);
    let rows = |sql: &str| {
        // After a crash, another program may have taken the server's port.
        let mut url: Url = keeper.stdout().trim().parse().unwrap();
        let port = fs::read_to_string(project.path(".squid/port")).unwrap();
        url.set_port(port.parse().ok().or(url.port())).unwrap();
        Connection::try_open(url.as_str())?.try_rows(sql)
    };
    rows("drop schema if exists public, eth_processor, base_processor cascade").unwrap();

    let start = |chain: &str| project.start(&format!("process --chain {chain}"));
    // The last may be a replica.
    let mut squids = vec![start("eth"), start("base")];
    for _ in 0..STEPS {
        let (source, at) = ([&portal, &node][random.usize(..2)], usize::from(random.u8(..3) == 0));
        let (name, changed) = [("eth", &chain), ("base", &second)][at];
        match random.u8(..20) {
            0..5 => drop(changed.mine(random.u64(1..6))),
            5..9 => drop(changed.reorg(random.u64(..=changed.head().number - changed.finalized()))),
            9..13 => source.fail(Fault::any(&mut random)),
            13..16 => source.heal(),
            16..18 => squids[at] = start(name),
            18 if squids.len() == 2 => squids.push(start("eth")),
            18 => drop(squids.pop()),
            _ => crash_database(project),
        }
        receiver.turn([Mood::Well, Mood::Well, Mood::Refusing, Mood::Forgetful][random.usize(..4)]);
        sleep(Duration::from_millis(random.u64(..60)));
        // At every instant, a reader sees the balances of exactly the stored transfers.
        if let Ok(wrong) = rows(WRONG_BALANCES) {
            assert_eq!(wrong, [""; 0]);
        }
    }

    portal.heal();
    node.heal();
    receiver.turn(Mood::Well);
    for (name, chain) in [("eth", &chain), ("base", &second)] {
        let head = chain.mine(1).head();
        let position = || {
            assert!(squids.iter_mut().all(|squid| squid.is_running()), "squid gave up");
            rows(&format!("select hash from {name}_processor.squid_status"))
        };
        eventually(position, Ok(vec![head.hash.to_string()]));
        let own =
            Project::TRANSFER_ROWS.replace("order by", &format!("where chain = '{name}' order by"));
        assert_eq!(rows(&own), Ok(chain.transfers()));
    }
    assert_eq!(rows(WRONG_BALANCES), Ok(vec![]));
    let blocks = chain.blocks();
    let seen = |row: &String| {
        let number: usize = row.split('|').next().unwrap().parse().unwrap();
        format!("{number}|{}", blocks[number].hash)
    };
    let seen = chain.transfers().iter().map(seen).dedup().collect();
    assert_eq!(rows("select block_number, hash from seen order by 1"), Ok(seen));
    eventually(|| receiver.inbox().transfers(), chain.transfers());
    drop(squids);
    keeper.stop().succeeds();
}

const WRONG_BALANCES: &str = r#"
    select * from balance full join (
        select holder as id, sum(delta) as due from transfers, lateral (values ("from", -value), ("to", value)) as change (holder, delta) group by 1
    ) as truth using (id) where value is distinct from due"#;

/// An immediate shutdown, which leaves the next start to recover from the log.
fn crash_database(project: &Project) {
    let pid_file =
        fs::read_to_string(project.path(".squid/postgres/data/postmaster.pid")).unwrap_or_default();
    if let Some(pid) = pid_file.lines().next().and_then(|line| line.parse().ok()) {
        // It may have ended since.
        let _ = kill(Pid::from_raw(pid), Signal::SIGQUIT);
    }
}
