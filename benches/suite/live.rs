//! At the tip: from a change of the chain until it is committed.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    chains::{PER_BLOCK, random_transfer, scaled},
    handlers,
    measure::{self, median},
    sim::{Chain, Fault, Server, Transaction},
    support::{BALANCES, Project, TRANSFERS, manifest},
};

pub fn mine(chain: &Chain) {
    chain.mine_with((0..PER_BLOCK).map(|_| Transaction::emitting([random_transfer()])));
}

/// Milliseconds until the chain's head is stored.
fn catch_up(project: &Project, chain: &Chain) -> f64 {
    let (started, head) = (Instant::now(), Ok(vec![chain.head().hash.to_string()]));
    while project.try_rows("select hash from eth_processor.squid_status") != head {
        assert!(started.elapsed().as_secs() < 60, "squid does not follow");
        sleep(Duration::from_micros(500));
    }
    started.elapsed().as_secs_f64() * 1000.0
}

/// A run that resumes, and stores one more block.
pub fn start_up() -> String {
    let (project, chain) = (Project::new(&manifest(&[TRANSFERS])), Chain::new(1));
    let portal = Server::portal(&chain);
    let run = || {
        mine(&chain);
        measure::command(
            project.set("PORTAL_URL", &portal.url).set("TO", chain.finalize().head().number),
            "process",
        )
    };
    format!("{:.0} ms", median(run, |run| run.seconds).seconds * 1000.0)
}

pub fn tip(kind: &str) -> String {
    let chain = Chain::new(1);
    let server = if kind == "portal" { Server::portal(&chain) } else { Server::node(&chain) };
    let project = Project::new(&manifest(&[
        TRANSFERS,
        &format!("sources: [{{type: {kind}, url: '{}'}}]", server.url),
    ]));
    delays(&project, &chain)
}

pub fn tip_with_handler() -> String {
    let (chain, project) = (Chain::new(1), handlers::project(handlers::BALANCES, ""));
    let portal = Server::portal(&chain);
    delays(project.set("PORTAL_URL", &portal.url), &chain)
}

fn delays(project: &Project, chain: &Chain) -> String {
    let _squid = project.start("process");
    let delay = |_| {
        sleep(Duration::from_millis(fastrand::u64(400..600)));
        mine(chain);
        catch_up(project, chain)
    };
    let delays: Vec<_> = (0..5 + scaled(60)).map(delay).skip(5).collect();
    measure::spread(&delays)
}

/// Under the default policy, how long the first block of a Portal's outage waits.
pub fn failover() -> String {
    let pause = |fault: &Fault| {
        let chain = Chain::new(1);
        let (portal, node) = (Server::portal(chain.mine(50)), Server::node(&chain));
        let sources = format!(
            "sources: [{{type: portal, url: '{}'}}, {{type: rpc, url: '{}'}}]",
            portal.url, node.url
        );
        let project = Project::new(&manifest(&[TRANSFERS, &sources]));
        let _squid = project.start("process");
        catch_up(&project, &chain);
        sleep(Duration::from_millis(fastrand::u64(..5000)));
        portal.fail(fault.clone());
        let (started, mut mined) = (Instant::now(), 0);
        while project.rows("select height from eth_processor.squid_status") == ["50"] {
            if started.elapsed().as_millis() / 500 >= mined {
                mine(&chain);
                mined += 1;
            }
            sleep(Duration::from_millis(5));
        }
        started.elapsed().as_secs_f64()
    };
    let [down, hung, frozen] = [Fault::down(), Fault::Hang, Fault::Frozen]
        .map(|fault| median(|| pause(&fault), |&pause| pause));
    format!(
        "{down:.2} s when it answers 503, {hung:.1} s when it hangs, {frozen:.1} s when it freezes"
    )
}

/// 64 blocks of transfers and balances give way to 65 with a few transfers each.
pub fn rollback() -> String {
    let (project, chain) = (Project::new(""), Chain::new(1).with_finality(100));
    let portal = Server::portal(&chain);
    let _squid = project
        .with_balances(&manifest(&[TRANSFERS, BALANCES]))
        .set("PORTAL_URL", &portal.url)
        .start("process");
    let reorg = || {
        (0..64).for_each(|_| mine(&chain));
        catch_up(&project, &chain);
        chain.reorg(64);
        catch_up(&project, &chain)
    };
    format!("{:.0} ms", median(reorg, |&delay| delay))
}
