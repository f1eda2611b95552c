//! The whole binary under seeded source faults, reorgs, kills and database crashes, against the
//! chain's own truth. `SOAK_SEEDS=0..500 cargo test soak` runs more seeds.

use std::{fs, thread::sleep, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    handlers::ADD,
    sim::{Chain, Fault, Mood, Receiver, Server},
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
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        soak(&project, seed);
    }
}

fn soak(project: &Project, seed: u64) {
    let (mut random, chain) =
        (fastrand::Rng::with_seed(seed), Chain::new(seed).with_finality(FINALITY));
    let (portal, node) = (Server::portal(chain.mine(random.u64(1..200))), Server::node(&chain));
    let code = if seed.is_multiple_of(2) { BALANCES } else { "handlers: balances.ts" };
    project.with_balances(&manifest(&[TRANSFERS, STANDBY, code, STREAM]));
    let receiver = Receiver::start();
    project.write(
        "balances.ts",
        format!("import {{ on }} from 'squid'; on('transfers', ({{ event, db }}) => {{ {ADD} }});"),
    );
    project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url).set("HOOK", &receiver.url);
    let keeper = project.start("sql --url");
    eventually(|| keeper.stdout().ends_with('\n'), true);
    let rows = |sql: &str| Connection::try_open(keeper.stdout().trim())?.try_rows(sql);
    rows("drop schema if exists public, eth_processor cascade").unwrap();

    let mut squids = vec![project.start("process")];
    for _ in 0..STEPS {
        let (source, unfinalized) =
            ([&portal, &node][random.usize(..2)], chain.head().number - chain.finalized());
        match random.u8(..20) {
            0..5 => drop(chain.mine(random.u64(1..6))),
            5..9 => drop(chain.reorg(random.u64(..=unfinalized))),
            9..13 => source.fail(Fault::any(&mut random)),
            13..16 => source.heal(),
            16..18 => squids[0] = project.start("process"),
            18 if squids.len() == 1 => squids.push(project.start("process")),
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
    let head = chain.mine(1).head();
    let position = || {
        assert!(squids.iter_mut().all(|squid| squid.is_running()), "squid gave up");
        rows("select hash from eth_processor.squid_status")
    };
    eventually(position, Ok(vec![head.hash.to_string()]));
    assert_eq!(rows(WRONG_BALANCES), Ok(vec![]));
    assert_eq!(rows(Project::TRANSFER_ROWS), Ok(chain.transfers()));
    assert_eq!(rows(Project::BALANCE_ROWS), Ok(chain.balances()));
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
