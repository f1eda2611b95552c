//! What is indexed besides a fixed contract's events: factories' children, calls, and contract
//! reads.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{Address, U256, keccak256};

use crate::{
    sim::{Call, Chain, Fault, Log, Server, TOKEN, Transaction, holder},
    support::{Project, STANDBY, eventually, manifest},
};

const FACTORY: Address = Address::repeat_byte(0xf1);
const RIVAL: Address = Address::repeat_byte(0xf2);
const EVENTS: &str = "
events:
  - {table: made, signature: Made(address child), address: [0xf1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1]}
  - {table: pings, signature: Ping(uint256 n), factory: {table: made, column: child}}";
const READS: &str = "
reads:
  - table: details
    for: {table: made, column: child}
    functions: [name() returns (string), decimals() returns (uint8)]";
const PINGS: &str = "select n from pings order by block_number, log_index";

fn made(factory: Address, child: u64) -> Log {
    Log::new(factory, "Made(address)", &[], vec![holder(child).into()])
}

fn ping(child: u64, n: u64) -> Log {
    Log::new(holder(child), "Ping(uint256)", &[], vec![U256::from(n).into()])
}

fn project(parts: &[&str], chain: &Chain) -> (Project, Server, Server) {
    let (project, portal, node) =
        (Project::new(&manifest(parts)), Server::portal(chain), Server::node(chain));
    project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url);
    (project, portal, node)
}

/// Runs a test against a Portal, and against a node in each manner of backfill.
fn from_every_source(parts: &[&str], test: impl Fn(&Project, &Chain)) {
    for source in [
        "portal, url: '${PORTAL_URL}'",
        "rpc, url: '${RPC_URL}'",
        "rpc, url: '${RPC_URL}', backfill: ranged",
    ] {
        let (chain, sources) = (Chain::new(1), format!("sources: [{{type: {source}}}]"));
        let (project, _portal, _node) = project(&[parts, &[&sources]].concat(), &chain);
        test(&project, &chain);
    }
}

#[test]
fn a_child_counts_from_the_block_that_announces_it_even_before_the_event() {
    from_every_source(&[EVENTS], |project, chain| {
        chain.mine_logs([ping(1, 0)]);
        chain
            .mine_logs([ping(1, 1), made(FACTORY, 1), ping(1, 2), made(RIVAL, 2), ping(2, 0)])
            .mine_logs([ping(1, 3)]);
        project.index(chain);
        assert_eq!(project.rows(PINGS), ["1", "2", "3"]);
    });
}

#[test]
fn children_are_kept_through_a_restart_and_forgotten_on_a_reorg() {
    from_every_source(&[EVENTS], |project, chain| {
        project.index(chain.mine_logs([made(FACTORY, 1)]));
        let killed = project.start("process");
        project.wait_for_head(
            "eth",
            chain.mine_logs([made(FACTORY, 2)]).mine_logs([made(FACTORY, 3), ping(3, 0)]),
        );
        drop(killed);
        let _squid = project.start("process");
        project.wait_for_head(
            "eth",
            chain.mine_logs([made(FACTORY, 1), made(FACTORY, 4), ping(4, 0)]),
        );
        chain.rewind(2).mine_logs([ping(1, 1), ping(2, 2), ping(3, 0), ping(4, 0)]).mine(3);
        project.wait_for_head("eth", chain);
        assert_eq!(project.rows(PINGS), ["1", "2"]);
    });
}

#[test]
fn a_child_may_be_a_factory_itself_and_its_logs_stay_in_order() {
    let nested =
        "  - {table: made, signature: Made(address child), factory: {table: made, column: child}}";
    from_every_source(&[EVENTS, nested], |project, chain| {
        chain.mine_logs([
            ping(3, 1),
            made(holder(2), 3),
            ping(1, 2),
            made(holder(1), 2),
            made(FACTORY, 1),
            ping(1, 3),
        ]);
        project.index(chain.mine_logs([made(holder(9), 8), ping(8, 0), ping(3, 4)]));
        assert_eq!(project.rows(PINGS), ["1", "2", "3", "4"]);
        assert_eq!(project.rows("select log_index from made order by 1"), ["1", "3", "4"]);
    });
}

#[test]
fn two_factories_and_two_kinds_of_announcement_fill_one_table_once() {
    let events = EVENTS.replace("f1]", &format!("f1, {RIVAL}]"));
    let more = "  - {table: cloned, signature: Cloned(address copy)}
  - {table: pings, signature: Ping(uint256 n), factory: {table: cloned, column: copy}}";
    let cloned = |child| Log::new(RIVAL, "Cloned(address)", &[], vec![holder(child).into()]);
    from_every_source(&[&events, more], |project, chain| {
        let mine = |a, b, c| {
            let pings = [a, b, c].map(|child| ping(child, child));
            chain
                .mine_logs([made(FACTORY, a), made(RIVAL, b), cloned(b), cloned(c)])
                .mine_logs(pings)
        };
        project.index(mine(1, 2, 3));
        let _squid = project.start("process");
        project.wait_for_head("eth", mine(4, 5, 6));
        assert_eq!(project.rows(PINGS), ["1", "2", "3", "4", "5", "6"]);
    });
}

#[test]
fn thousands_of_children_are_followed() {
    from_every_source(&[EVENTS], |project, chain| {
        project.index(chain.mine_logs((0..3000).map(|child| made(FACTORY, child))));
        project.index(chain.mine_logs([ping(0, 1), ping(2999, 2), ping(3000, 0)]));
        assert_eq!(project.rows(PINGS), ["1", "2"]);
    });
}

#[test]
fn an_announcement_that_does_not_fit_is_counted_and_announces_nothing() {
    let (chain, mut short) = (Chain::new(1), made(FACTORY, 1));
    short.data = holder(1).to_vec().into();
    let (project, _portal, _node) =
        project(&[EVENTS], chain.mine_logs([short, made(FACTORY, 2), ping(1, 0), ping(2, 1)]));
    project.index(&chain).fails(0, &["table made, and is left out (1 so far)"]);
    assert_eq!(project.rows(PINGS), ["1"]);
}

#[test]
fn children_older_than_the_start_count_and_a_changed_factory_is_read_again() {
    let chain = Chain::new(1);
    chain.mine_logs([made(FACTORY, 1), made(RIVAL, 3)]).mine_logs([made(FACTORY, 2), ping(2, 0)]);
    let events = EVENTS.replace("f1]", "f1], range: {from: 2}");
    let (project, _portal, _node) = project(&[&events, "range: {from: 3}"], &chain);
    let follows = |children: &str| {
        let _squid = project.start("process");
        chain.mine_logs([ping(1, 1), ping(2, 2), ping(3, 3)]).mine(6);
        project.assert_equals_clean_run(&[("eth", &chain)]);
        assert_eq!(project.rows("select string_agg(distinct n::text, ' ') from pings"), [children]);
    };
    follows("2");
    follows("2");
    project.edit("squid.yaml", ", range: {from: 2}", "");
    follows("1 2");
    project.edit("squid.yaml", "f1]", &format!("f1, {RIVAL}]"));
    follows("1 2 3");
    project
        .edit("squid.yaml", &format!(", {RIVAL}"), "")
        .run("migrate --allow-data-loss")
        .succeeds();
    follows("1 2");
}

#[test]
fn calls_come_from_transactions_or_traces_with_their_success() {
    let calls = format!(
        "calls:
  - {{table: direct, signature: pay(uint256 n), address: {TOKEN}}}
  - {{table: nested, signature: pay(uint256 n), address: {TOKEN}, internal: true}}"
    );
    let pay = |to, n: u64, failed| {
        let input = [&keccak256("pay(uint256)")[..4], &U256::from(n).to_be_bytes::<32>()].concat();
        Call { to, input: input.into(), failed }
    };
    let sent = |call, inner| Transaction { call, inner, ..Transaction::default() };
    from_every_source(&[&calls], |project, chain| {
        project.index(chain.mine_with([
            sent(pay(TOKEN, 1, false), vec![]),
            sent(pay(TOKEN, 2, true), vec![]),
            sent(pay(RIVAL, 0, false), vec![pay(TOKEN, 3, true), pay(TOKEN, 4, false)]),
            sent(pay(RIVAL, 0, true), vec![pay(TOKEN, 5, false)]),
        ]));
        assert_eq!(project.rows("select n, success from direct order by n"), ["1|t", "2|f"]);
        let nested = project.rows(
            "select n, trace_address, success from nested where call_type = 'call' order by n",
        );
        assert_eq!(nested, ["1|[]|t", "2|[]|f", "3|[0]|f", "4|[1]|t", "5|[0]|f"]);
    });
}

#[test]
fn a_proxy_has_another_abi_after_its_upgrade() {
    let events = format!(
        "events:
  - {{table: before, signature: Ping(uint256 n), address: &proxy {}, range: {{to: 1}}}}
  - {{table: after, signature: Ping(uint256 amount), address: *proxy, range: {{from: 2}}}}",
        holder(1)
    );
    let chain = Chain::new(1);
    let (project, _portal, _node) =
        project(&[&events], chain.mine_logs([ping(1, 1)]).mine_logs([ping(1, 2)]));
    project.index(&chain);
    assert_eq!(project.rows("select n, amount from before, after"), ["1|2"]);
}

fn name(chain: &Chain, child: u64, name: &str) {
    chain.set_view(holder(child), "name()", DynSolValue::from(name.to_owned()).abi_encode());
}

const DETAILS: &str =
    "select block_number, name, decimals from details order by block_number, name";

#[test]
fn a_read_is_made_once_copes_with_odd_answers_and_is_undone_with_its_block() {
    let chain = Chain::new(1);
    name(&chain, 1, "Plain");
    chain.set_view(holder(1), "decimals()", U256::from(6).to_be_bytes_vec());
    chain.set_view(holder(2), "name()", [b"Maker".as_slice(), &[0; 27]].concat());
    chain.set_view(holder(2), "decimals()", U256::from(256).to_be_bytes_vec());
    chain.mine_logs([1, 2, 3, 1].map(|child| made(FACTORY, child)));
    let (project, _portal, _node) = project(&[STANDBY, EVENTS, READS], &chain);
    project.index(&chain);
    let _squid = project.start("process");
    name(&chain, 4, "Orphan");
    project.wait_for_head("eth", chain.mine_logs([made(FACTORY, 1), made(FACTORY, 4)]));
    assert_eq!(project.rows(DETAILS), ["1|Maker|∅", "1|Plain|6", "1|∅|∅", "2|Orphan|∅"]);
    name(&chain, 4, "Heir");
    project.wait_for_head("eth", chain.rewind(1).mine(1).mine_logs([made(FACTORY, 4)]));
    assert_eq!(project.rows(DETAILS)[3..], ["3|Heir|∅"]);
}

#[test]
fn a_read_that_is_added_later_may_come_from_an_abi_and_have_several_results() {
    let chain = Chain::new(1);
    chain.set_view(
        holder(1),
        "reserves()",
        [3, 4].map(|n| U256::from(n).to_be_bytes::<32>()).concat(),
    );
    let (project, _portal, _node) =
        project(&[STANDBY, EVENTS], chain.mine_logs([made(FACTORY, 1)]));
    project.index(&chain);
    let outputs = r#"[{"name": "base", "type": "uint112"}, {"name": "quote", "type": "uint112"}]"#;
    project.write(
        "pair.json",
        format!(
            r#"[{{"type": "function", "name": "reserves", "inputs": [], "outputs": {outputs}}}]"#
        ),
    );
    let reads = "reads: [{table: pairs, for: {table: made, column: child}, abi: pair.json, functions: [reserves]}]";
    project.write("squid.yaml", manifest(&[STANDBY, EVENTS, reads])).index(&chain);
    assert_eq!(
        project.rows("select block_number, reserves_base, reserves_quote from pairs"),
        ["1|3|4"]
    );
}

#[test]
fn a_node_that_is_down_is_waited_for_and_never_taken_for_a_revert() {
    let chain = Chain::new(1);
    name(&chain, 1, "Late");
    let (project, _portal, node) =
        project(&[STANDBY, EVENTS, READS], chain.mine_logs([made(FACTORY, 1)]).finalize());
    node.fail(Fault::down());
    let squid = project.set("TO", 1).start("process");
    squid.wait_for_log("cannot make the reads of block 1");
    eventually(|| project.run("status").stdout.contains("cannot make the reads"), true);
    node.heal();
    squid.wait().succeeds();
    assert_eq!(project.rows(DETAILS), ["1|Late|∅"]);
}

#[test]
fn a_node_on_another_chain_answers_no_read() {
    let (chain, other) = (Chain::new(1), Chain::new(2));
    name(&chain, 1, "Right");
    name(other.mine(30), 1, "Wrong");
    let sources = "sources: [{type: portal, url: '${PORTAL_URL}'}, {type: rpc, url: '${WRONG_URL}'}, {type: rpc, url: '${RPC_URL}'}]";
    let (project, _portal, _node) = project(&[sources, EVENTS, READS], chain.mine(1));
    let wrong = Server::node(&other);
    wrong.fail(Fault::down());
    project.set("WRONG_URL", &wrong.url).index(&chain);
    wrong.heal();
    project.index(chain.mine_logs([made(FACTORY, 1)]));
    assert_eq!(project.rows(DETAILS), ["2|Right|∅"]);
}

/// The gap's reads wait for the node, which holds the gap open for as long as the test likes.
#[test]
fn the_tip_is_followed_while_a_gap_is_open_and_the_gap_survives_a_kill() {
    let chain = Chain::new(1);
    chain
        .mine_logs([made(FACTORY, 1), ping(1, 1)])
        .mine(8)
        .mine_logs([made(FACTORY, 1), made(FACTORY, 2)])
        .mine(20);
    let events = EVENTS.replace("f1]", "f1], range: {from: 10}");
    let (project, _portal, node) =
        project(&[STANDBY, &events, READS], chain.mine_logs([made(FACTORY, 3)]).mine(1));
    project.index(&chain);
    node.fail(Fault::down());
    let killed = project.edit("squid.yaml", "from: 10", "from: 0").start("process");
    project.wait_for_head("eth", chain.mine_logs([ping(1, 2), ping(2, 3)]).mine(15));
    eventually(|| project.rows(PINGS), ["1", "2", "3"]);
    eventually(|| project.run("status").stdout.contains("there is a gap, missing blocks"), true);
    drop(killed);
    assert!(project.run("migrate").succeeds().stdout.contains("fetch what is still missing"));
    node.heal();
    let _squid = project.start("process");
    project.assert_equals_clean_run(&[("eth", &chain)]);
}

#[test]
fn children_may_be_announced_in_structs_and_lists() {
    let leg = |other: u64, child: u64| {
        DynSolValue::Tuple(vec![holder(other).into(), holder(child).into()])
    };
    let values = vec![
        leg(1, 2),
        DynSolValue::Array(vec![holder(3).into(), holder(4).into()]),
        DynSolValue::Array(vec![leg(5, 6), leg(7, 8)]),
    ];
    let opened =
        Log::new(FACTORY, "Opened((address,address),address[],(address,address)[])", &[], values);
    let events = "
events:
  - {table: opened, signature: 'struct Leg { address coin; address priceFeed; } Opened(Leg terms, address[] pools, Leg[] legs)'}
  - {table: pings, signature: Ping(uint256 n), factory: {table: opened, column: terms.price_feed}}
  - {table: pings, signature: Ping(uint256 n), factory: {table: opened, column: pools}}
  - {table: pings, signature: Ping(uint256 n), factory: {table: opened, column: 'legs[].priceFeed'}}";
    let chain = Chain::new(1);
    let (project, _portal, _node) = project(&[events], &chain);
    project.index(chain.mine_logs([opened]).mine_logs((1..=8).map(|child| ping(child, child))));
    assert_eq!(project.rows(PINGS), ["2", "3", "4", "6", "8"]);
}

/// Each block has 30 pings of strangers, and one of a child that may have been announced by then.
fn busy_chain(
    blocks: u64,
    children_at: impl Fn(u64) -> std::ops::Range<u64>,
) -> (Chain, Vec<String>) {
    let (chain, mut children, mut pings) = (Chain::new(1), 0, vec![]);
    for block in 0..blocks {
        children = children.max(children_at(block).end);
        let own = (block % 25 == 0).then(|| ping(block / 100, block));
        pings.extend((own.is_some() && block / 100 < children).then(|| block.to_string()));
        let strangers = (0..30).map(|_| ping(1_000_000, 0));
        chain.mine_logs(
            strangers.chain(own).chain(children_at(block).map(|child| made(FACTORY, child))),
        );
    }
    (chain, pings)
}

#[test]
fn few_children_are_asked_for_by_name_and_none_is_missed() {
    let (chain, pings) =
        busy_chain(700, |block| if block % 150 == 0 { 0..block / 100 + 1 } else { 0..0 });
    for source in [
        "portal, url: '${PORTAL_URL}'",
        "rpc, url: '${RPC_URL}', backfill: ranged",
        // With more, so short a chain is all under way before the waste shows.
        "rpc, url: '${RPC_URL}', capacity: 1",
    ] {
        let download = |events: &str| {
            let (project, portal, node) =
                project(&[events, &format!("sources: [{{type: {source}}}]")], &chain);
            project.index(&chain);
            (portal.bytes() + node.bytes(), project)
        };
        let (few, project) = download(EVENTS);
        assert_eq!(project.rows(PINGS), pings);
        let (all, _) = download(&EVENTS.replace(", factory: {table: made, column: child}", ""));
        assert!(2 * few < all, "{few} bytes against {all}, from {source}");
    }
}

#[test]
fn children_that_become_too_many_to_list_are_all_followed() {
    let (chain, pings) = busy_chain(600, |block| match block {
        0 => 0..2,
        300 => 2..1100,
        _ => 0..0,
    });
    let (project, _portal, _node) = project(&[EVENTS], &chain);
    project.index(&chain);
    assert_eq!(project.rows(PINGS), pings);
}
