//! What fits no declaration is kept raw.

use std::fs;

use alloy_primitives::{Address, U256};

use crate::{
    sim::{Chain, Log, Server, TOKEN, TRANSFER, holder, transfer},
    support::{Project, TRANSFERS, manifest},
};

const KEPT: &str =
    "select block_number, table_name, position from eth_processor.squid_misfits order by 1, 2, 3";

fn short(token: Address) -> Log {
    Log { data: [7].into(), ..transfer(token, holder(1), holder(2), U256::ONE) }
}

fn project(parts: &[&str], chain: &Chain) -> (Project, Server) {
    let (project, portal) = (Project::new(&manifest(parts)), Server::portal(chain));
    project.set("PORTAL_URL", &portal.url);
    (project, portal)
}

#[test]
fn a_named_contracts_misfit_is_kept_and_undone_but_no_look_alike() {
    let chain = Chain::new(1);
    let any = format!("  - {{table: anybodys, signature: '{TRANSFER}'}}");
    let (project, _portal) =
        project(&[TRANSFERS, &any], chain.mine_logs([short(holder(9)), short(TOKEN)]));
    let _squid = project.start("process");
    project.wait_for_head("eth", chain.mine_logs([short(TOKEN)]));
    assert_eq!(project.rows(KEPT), ["1|transfers|[1]", "2|transfers|[0]"]);
    project.wait_for_head("eth", chain.reorg(1));
    assert_eq!(
        project.rows("select item, address, topics ->> 2, data, reason <> '' from eth_processor.squid_misfits"),
        [format!("log|{TOKEN:#x}|{}|0x07|t", holder(2).into_word())]
    );
}

#[test]
fn rows_that_are_fetched_again_do_not_trip_over_their_misfits() {
    let chain = Chain::new(1);
    let (project, _portal) = project(&[TRANSFERS], chain.mine_logs([short(TOKEN)]).mine(5));
    project.index(&chain);
    project.rows("drop table transfers");
    project.index(chain.mine(1));
    assert_eq!(project.rows(KEPT), ["1|transfers|[0]"]);
    project.run("rollback --to 0 --yes").succeeds();
    assert_eq!(project.rows(KEPT), [""; 0]);
    project.index(&chain);
    assert_eq!(project.rows(KEPT), ["1|transfers|[0]"]);
    assert_eq!(project.transfers(), chain.transfers()[1..]);
}

#[test]
fn a_chunk_has_a_file_of_misfits_only_if_it_has_any() {
    let chain = Chain::new(1);
    let (project, _portal) =
        project(&[TRANSFERS, "files: {dest: out, format: csv}"], chain.mine(2));
    project.index(&chain);
    project.index(chain.mine_logs([short(TOKEN)]));
    let read = |chunk| fs::read_to_string(project.path(&format!("out/{chunk}/squid_misfits.csv")));
    assert!(
        project.path("out/0000000000-0000000002").exists()
            && read("0000000000-0000000002").is_err()
    );
    assert!(read("0000000003-0000000003").unwrap().contains("\neth,3,transfers,log,[0],"));
}
