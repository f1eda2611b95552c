//! `squid dev`.

use serde_json::json;

use crate::{
    examples::answer,
    handlers::{ADD, BALANCE, Handled},
    sim::{Chain, Server},
    support::{BALANCES, Project, TRANSFERS, eventually, free_port, from_portal, manifest},
};

fn assert_follows(project: &Project, chain: &Chain) {
    project.wait_for_head("eth", chain.mine(3));
    eventually(|| project.try_rows(Project::BALANCE_ROWS), Ok(chain.balances()));
}

#[test]
fn a_save_reaches_the_api_and_a_mistake_leaves_the_last_good_version_running() {
    let ((project, chain, _portal), port) = (from_portal(&[], 30), free_port());
    project.with_balances(&format!("api: {{port: {port}}}\n{}", manifest(&[TRANSFERS, BALANCES])));
    let dev = project.start("dev");
    assert_follows(&project, &chain);
    for (file, old, new, place) in [
        ("balances.sql", "sum(delta)", "sum(delda)", "balances.sql:2"),
        ("schema.graphql", "BigInt!", "BigIn!", "schema.graphql:1"),
        ("squid.yaml", "events:", "evnts:", "squid.yaml:5"),
    ] {
        project.edit(file, old, new);
        dev.wait_for_log(place);
        assert_follows(&project, &chain);
        project.edit(file, new, old);
    }
    project.edit("schema.graphql", "}", "note: String }").edit("balances.sql", "sum(delta)", "0");
    let rows = json!({"data": {"balances": [{"value": "0", "note": null}]}});
    eventually(|| answer(port, "{ balances(limit: 1) { value note } }"), Some(rows.clone()));

    let other = free_port();
    project.edit("squid.yaml", &port.to_string(), &other.to_string());
    eventually(|| answer(other, "{ balances(limit: 1) { value note } }"), Some(rows));
    dev.stop().succeeds();
}

#[test]
fn a_handler_that_fails_in_the_rebuild_gives_way_to_the_one_before() {
    let chain = Chain::new(1);
    let handled = Handled::new(chain.mine(30), BALANCE, ADD, "");
    let (project, dev) = (&handled.project, handled.project.start("dev"));
    assert_follows(project, &chain);
    handled.handle("", "db.Balanse.get('x');");
    dev.wait_for_log("handlers.ts:3: `db` has no entity Balanse");
    assert_follows(project, &chain);

    handled.handle("import { one } from './lib/one';", "db.Balance.set({ id: 'x', value: one });");
    dev.wait_for_log("there is no module `./lib/one`");
    for value in [1, 2] {
        project.write("lib/one.ts", format!("export const one = {value}n;"));
        eventually(|| project.rows(Project::BALANCE_ROWS), [format!("x|{value}")]);
    }
    project.edit("schema.graphql", "}", "fresh: Int }");
    eventually(
        || std::fs::read_to_string(project.path("squid.d.ts")).unwrap().contains("fresh"),
        true,
    );
}

#[test]
fn rows_are_not_lost_unasked_and_an_empty_table_needs_no_asking() {
    let (project, chain, _portal) =
        from_portal(&["  - {table: quiet, signature: 'Quiet(bool a)'}"], 30);
    let dev = project.start("dev");
    project.assert_follows(&chain);
    project.edit("squid.yaml", "Quiet(bool a)", "Quiet(int8 b)");
    eventually(|| project.try_rows("select b from quiet").is_ok(), true);
    project.edit("squid.yaml", "uint256 value", "uint128 value");
    dev.wait_for_log("would lose rows");
    project.assert_follows(chain.mine(3));
}

#[test]
fn only_a_development_chain_starts_afresh_with_its_node() {
    for (id, words) in [(31_337, "starts afresh"), (1, "below the finalized mark")] {
        let (project, chain) = (Project::new(""), Chain::new(1).with_id(id));
        let node = Server::node(chain.mine(30));
        let source = format!("sources: [{{type: rpc, url: '{}'}}]", node.url);
        let dev = project.with_balances(&manifest(&[TRANSFERS, BALANCES, &source])).start("dev");
        assert_follows(&project, &chain);
        let before = chain.transfers();
        chain.start_over(2).mine(if id == 1 { 40 } else { 10 });
        dev.wait_for_log(words);
        match id {
            1 => assert!(
                project.transfers().len() > before.len() / 2 && project.transfers()[0] == before[0]
            ),
            _ => assert_follows(&project, &chain),
        }
    }
}

#[test]
fn a_young_development_chain_with_nothing_final_in_its_range_starts_afresh_too() {
    let (project, chain) = (Project::new(""), Chain::new(1).with_id(31_337).with_finality(64));
    let node = Server::node(chain.mine(9));
    let source = format!("sources: [{{type: rpc, url: '{}'}}]", node.url);
    let _dev = project
        .with_balances(&manifest(&[TRANSFERS, BALANCES, &source, "range: {from: 1}"]))
        .start("dev");
    assert_follows(&project, &chain);
    assert_follows(&project, chain.start_over(2));
}

#[test]
fn latest_starts_over_with_its_node_and_a_renamed_chain_is_not_counted_twice() {
    let (project, chain) = (Project::new(""), Chain::new(1).with_id(31_337));
    let node = Server::node(chain.mine(30));
    let source = format!("sources: [{{type: rpc, url: '{}'}}]", node.url);
    let dev = project
        .with_balances(&manifest(&[TRANSFERS, BALANCES, &source, "range: {from: latest}"]))
        .start("dev");
    project.wait_for_head("eth", &chain);
    assert_follows(&project, chain.start_over(2));
    project.edit("squid.yaml", "eth:", "local:");
    dev.wait_for_log("would count twice");
    assert_follows(&project, &chain);
}
