//! The whole binary under seeded source faults, reorgs, kills, spoiled requests, crashes of the
//! engine and a migration. `SOAK_SEEDS=0..100 cargo test clickhouse::soak` runs more seeds.

use std::{thread::sleep, time::Duration};

use super::{Setup, proxy::Mishap};
use crate::{
    sim::{Chain, Fault},
    support::{ClickHouse, Engine, Project, STANDBY, TRANSFERS},
};

const STEPS: usize = 50;
const RAW: &str = "
logs: [{where: {address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48, topic0: 0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef}}]
fields: {block: [hash, parentHash]}
includeAllBlocks: true";
/// Counts the blocks that are there twice or do not follow their parent, and the logs that are not
/// in both tables once.
const FLAWS: &str = "
    select count() - uniqExact(block_number), countIf(before != '' and before != parent_hash), (
        select count() from (
            select block_number, log_index from (
                select block_number, log_index, 1 as side from transfers
                union all select block_number, log_index, 10 from logs
            ) group by 1, 2 having sum(side) != 11))
    from (select block_number, parent_hash, lagInFrame(hash) over (order by block_number) as before from blocks)";

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn after_any_faults_the_views_equal_the_chain() {
    let seeds = std::env::var("SOAK_SEEDS").unwrap_or("0..1".into());
    let (first, end) = seeds.split_once("..").expect("SOAK_SEEDS looks like 0..500");
    // An engine of its own, which it is free to crash.
    let engine = Engine::start("clickhouse-soak");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        soak(ClickHouse::on(&engine), seed);
    }
}

fn soak(database: ClickHouse, seed: u64) {
    let (mut random, chain) = (fastrand::Rng::with_seed(seed), Chain::new(seed).with_finality(12));
    let setup = Setup::on(database, &[TRANSFERS, RAW, STANDBY], chain.mine(random.u64(1..200)));
    let Setup { project, database, proxy, portal, node } = &setup;
    setup.keep_balances();
    let (mut squids, mut logs) = (vec![project.start("process")], String::new());
    let migration = random.usize(..STEPS);
    for step in 0..STEPS {
        if step == migration {
            logs.extend(squids.drain(..).map(|squid| squid.log()));
            project.edit("squid.yaml", "fields: {", "fields: {log: [address], ");
            squids.push(project.start("process"));
        }
        let source = [portal, node][random.usize(..2)];
        match random.u8(..26) {
            0..7 => drop(chain.mine(random.u64(1..9))),
            7..11 => drop(chain.reorg(random.u64(..=chain.head().number - chain.finalized()))),
            11..13 => source.fail(Fault::any(&mut random)),
            13..16 => source.heal(),
            16..18 => logs += &std::mem::replace(&mut squids[0], project.start("process")).log(),
            18 if squids.len() == 1 => squids.push(project.start("process")),
            18 => logs += &squids.pop().unwrap().log(),
            19..24 => {
                let table = random.choice(["state", "final_", "tip_", "blocks"]).unwrap();
                let mishap = random.choice([Mishap::Refused, Mishap::ReplyLost, Mishap::Late]);
                proxy.spoil(&format!("insert into …squid_{table}"), mishap.unwrap());
            }
            24 => drop(proxy.deliver_late()),
            _ => database.engine.crash(),
        }
        sleep(Duration::from_millis(random.u64(..300)));
        assert_eq!(setup.rows(FLAWS), ["0|0|0"]);
    }

    portal.heal();
    node.heal();
    proxy.heal();
    setup.assert_follows(chain.mine(1));
    assert!(squids.iter_mut().all(|squid| squid.is_running()), "squid gave up");
    logs.extend(squids.drain(..).map(|squid| squid.log()));
    logs += &project.index(&chain).stderr;
    proxy.deliver_late();
    assert_eq!(setup.rows(FLAWS), ["0|0|0"]);
    assert_eq!(setup.rows(Project::TRANSFER_ROWS), chain.transfers());
    assert_eq!(setup.rows("select count() from logs where ifNull(address, '') = ''"), ["0"]);
    // A crash in the middle of an insert can cost a view its rows, and then squid says so.
    if logs.contains("has missed a change") {
        println!("the materialized view is filled again");
        setup.fill_balances_again();
    }
    setup.assert_balances(&chain);
}
