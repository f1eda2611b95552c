//! Contract reads with arguments: at rows, at intervals, and as the source of further contracts.

use std::{fs, time::Duration};

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{Address, U256};
use itertools::Itertools;

use crate::{
    sim::{Chain, ECHO, Fault, Log, Server, TOKEN, TRANSFER, WITNESS, holder, transfer},
    support::{Project, TRANSFERS, eventually, manifest},
};

const SOURCES: &str =
    "sources: [{type: portal, url: '${PORTAL_URL}'}, {type: rpc, name: node, url: '${RPC_URL}'}]";
const SEEN: &str = "function: 'seen(address who) returns (bytes32 hash)'";

struct Reading {
    project: Project,
    portal: Server,
    node: Server,
}

impl Reading {
    fn new(chain: &Chain, parts: &[&str]) -> Self {
        let (portal, node) = (Server::portal(chain), Server::node(chain));
        let reading = Self { project: Project::new(""), portal, node };
        reading.project.set("PORTAL_URL", &reading.portal.url).set("RPC_URL", &reading.node.url);
        reading.declare(parts);
        reading
    }

    fn declare(&self, parts: &[&str]) -> &Project {
        self.project.write("squid.yaml", manifest(&[&[SOURCES], parts].concat()))
    }
}

/// Both parties of each transfer, in one table.
fn sightings() -> String {
    let entry = |party| {
        format!(
            "\n  - {{table: seen, on: transfers, address: {WITNESS}, {SEEN}, args: [${party}]}}"
        )
    };
    format!("reads:{}{}", entry("from"), entry("to"))
}

#[track_caller]
fn assert_sightings(project: &Project, chain: &Chain) {
    let (blocks, transfers) = (chain.blocks(), chain.transfers());
    let parties = transfers.iter().flat_map(|row| {
        let cells = row.split('|').collect_vec();
        [3, 4].map(|at| (cells[0].parse::<usize>().unwrap(), cells[at]))
    });
    let row = |(at, who): (usize, _)| {
        format!("{at}|{}|{who}|{}", blocks[at].timestamp(), blocks[at].hash)
    };
    let stored = "select block_number, extract(epoch from block_timestamp)::bigint, who, hash from seen order by 1, 3";
    eventually(|| project.rows(stored), parties.sorted().dedup().map(row).collect_vec());
}

#[test]
fn equal_calls_make_one_row_as_of_their_own_block_through_reorgs_and_kills() {
    let chain = Chain::new(1).with_finality(10);
    let reading = Reading::new(chain.mine(40), &[TRANSFERS, &sightings()]);
    for depth in [3, 9] {
        let _killed = reading.project.start("process");
        reading.project.wait_for_head("eth", &chain);
        reading.project.wait_for_head("eth", chain.reorg(depth));
        assert_sightings(&reading.project, &chain);
        chain.reorg(2);
    }
}

#[test]
fn blocks_that_wait_for_a_node_share_their_requests() {
    let chain = Chain::new(10);
    let reading = Reading::new(chain.mine(1500).finalize(), &[TRANSFERS, &sightings()]);
    reading.node.fail(Fault::Slow(Duration::from_millis(200)));
    reading.project.index(&chain);
    assert_sightings(&reading.project, &chain);
    let requests = reading.node.requests();
    assert!(requests < 400, "{requests}");
}

#[test]
fn a_read_that_is_added_later_fetches_no_event_again() {
    let chain = Chain::new(2);
    chain.mine_logs([transfer(TOKEN, holder(1), holder(2), U256::from(10u64.pow(18)))]);
    let reading = Reading::new(chain.mine(60).finalize(), &[TRANSFERS]);
    reading.project.index(&chain);
    reading.portal.fail(Fault::down());
    reading.node.fail(Fault::Refuse("eth_getBlockReceipts"));
    let more = format!(
        "  - {{table: twice, on: once, address: {ECHO}, function: 'f(uint256 a) returns (uint256 b)', args: [$b]}}
  - {{table: once, on: transfers, address: {ECHO}, function: 'f(uint256 a) returns (uint256 b)', args: [$value]}}
  - {{table: ticks, every: {{blocks: 25}}}}"
    );
    let asked = reading.portal.requests();
    reading.declare(&[TRANSFERS, &sightings(), &more]).index(&chain);
    assert_eq!(reading.portal.requests(), asked);
    assert_sightings(&reading.project, &chain);
    assert_eq!(
        reading.project.rows("select block_number, b from twice order by 1, 2"),
        reading.project.rows("select distinct block_number, value from transfers order by 1, 2")
    );
    assert_eq!(
        reading.project.rows("select block_number from ticks order by 1"),
        ["0", "25", "50"]
    );
    let project = reading.project.edit("squid.yaml", "blocks: 25", "blocks: 30");
    project.run("process").fails(1, &["ticks", "--allow-data-loss"]);
    project.run("migrate --allow-data-loss").succeeds();
    project.index(&chain);
    assert_eq!(project.rows("select block_number from ticks order by 1"), ["0", "30", "60"]);
}

#[test]
fn ticks_are_exact_where_the_source_sends_only_some_blocks_with_a_node_or_without() {
    let ticks =
        "reads: [{table: tens, every: {blocks: 10}}, {table: spells, every: {seconds: 500}}]";
    for sources in [SOURCES, "sources: [{type: portal, url: '${PORTAL_URL}'}]"] {
        let chain = Chain::new(3).with_finality(30);
        let mine_empty = |count| (0..count).for_each(|_| _ = chain.mine_logs([]));
        mine_empty(150);
        let Reading { project, .. } = &Reading::new(&chain, &[]);
        project.write("squid.yaml", manifest(&[sources, ticks, "range: {from: 7}"]));
        let _squid = project.start("process");
        for _ in 0..2 {
            project.wait_for_head("eth", &chain);
            let blocks = chain.blocks();
            let tens = blocks.iter().filter(|block| block.number % 10 == 0).collect_vec();
            let spells = blocks.iter().unique_by(|block| block.timestamp() / 500).collect_vec();
            for (table, blocks) in [("tens", tens), ("spells", spells)] {
                let in_range = blocks.iter().filter(|block| block.number >= 7);
                assert_eq!(
                    project.rows(&format!("select block_number, extract(epoch from block_timestamp)::bigint from {table} order by 1")),
                    in_range.map(|block| format!("{}|{}", block.number, block.timestamp())).collect_vec()
                );
            }
            chain.rewind(25);
            mine_empty(70);
        }
    }
}

#[test]
fn more_ticks_than_are_worked_on_at_once_are_all_stored() {
    let chain = Chain::new(3);
    (0..4100).for_each(|_| _ = chain.mine_logs([]));
    let reading = Reading::new(chain.finalize(), &["reads: [{table: ticks, every: {blocks: 1}}]"]);
    reading.project.index(&chain);
    assert_eq!(
        reading.project.rows("select count(*), max(block_number) from ticks"),
        ["4101|4100"]
    );
}

#[test]
fn every_type_is_an_argument_and_a_result() {
    let chain = Chain::new(4);
    let long = (0..3000).map(|at| format!("{:x}", holder(at))).join("");
    chain.mine_logs([Log::new(TOKEN, "Named(string)", &[], vec![long.clone().into()])]);
    let types = "int16 a, bool b, bytes c, bytes2 d, string e, uint256[] f, (address x, string[1] y) g, string h";
    let reads = format!(
        "events: [{{table: names, signature: Named(string name)}}]
reads:
  - table: echoes
    on: names
    address: {ECHO}
    function: f({types}) returns ({types})
    args: [-1_000, true, 0xABCD00, 0x0102, $$5, [1, 0x10], {{y: ['007'], x: {TOKEN}}}, $name]
  - {{table: again, on: echoes, address: $address, function: 'f((address, string[1])) returns ((address, string[1]))', args: [$g_arg]}}"
    );
    let reading = Reading::new(&chain, &[&reads]);
    reading.project.index(&chain);
    let same = format!(
        r#"-1000|t|0xabcd00|0x0102|$5|["1", "16"]|{{"x": "{TOKEN:#x}", "y": ["007"]}}|{long}"#
    );
    for columns in
        ["a, b, c, d, e, f, g, h", "a_arg, b_arg, c_arg, d_arg, e_arg, f_arg, g_arg, h_arg"]
    {
        assert_eq!(reading.project.rows(&format!("select {columns} from echoes")), [same.as_str()]);
    }
    assert_eq!(reading.project.rows("select f -> 'arg1' from again"), [r#"["007"]"#]);
}

#[test]
fn a_revert_and_a_huge_or_malformed_result_are_null() {
    let chain = Chain::new(5);
    let text = |bytes: usize| {
        [U256::from(32).to_be_bytes_vec(), U256::from(bytes).to_be_bytes_vec(), vec![b'a'; bytes]]
            .concat()
    };
    for (at, result) in [text(64), text(3 << 20), text(64)[..70].to_vec()].into_iter().enumerate() {
        chain.set_view(holder(at as u64), "uri()", result);
    }
    (0..4).for_each(|at| _ = chain.mine_logs([transfer(TOKEN, holder(9), holder(at), U256::ONE)]));
    let reads =
        "reads: [{table: uris, on: transfers, address: $to, function: uri() returns (string)}]";
    let reading = Reading::new(chain.finalize(), &[TRANSFERS, reads]);
    reading.project.index(&chain);
    assert_eq!(
        reading.project.rows("select length(uri) from uris order by block_number"),
        ["64", "∅", "∅", "∅"]
    );
}

#[test]
fn long_results_are_stored_a_few_blocks_at_a_time_at_the_tip_and_in_a_gap() {
    let chain = Chain::new(8);
    let text = DynSolValue::String("a".repeat(100_000));
    chain.set_view(TOKEN, "uri()", text.abi_encode());
    chain.mine(150);
    let reads = format!(
        "reads:
  - {{table: uris, on: transfers, address: {TOKEN}, function: uri() returns (string)}}
  - {{table: uris, every: {{blocks: 7}}, address: {TOKEN}, function: uri() returns (string)}}
  - {{table: heads, on: uris, address: {TOKEN}, function: uri() returns (uint8 head)}}"
    );
    let [at_once, later] = [(); 2].map(|()| Reading::new(&chain, &[TRANSFERS]));
    later.project.index(&chain);
    let transfers = chain.transfers();
    let blocks = transfers.iter().map(|row| row.split('|').next().unwrap().parse().unwrap());
    let blocks = blocks.chain((0..=150u64).step_by(7)).sorted().dedup();
    let expected = blocks.map(|block| format!("{block}|100000|32")).collect_vec();
    for reading in [at_once, later] {
        let project = reading.declare(&[TRANSFERS, &reads]);
        project.index(&chain);
        let stored =
            "select block_number, length(uri), head from uris natural full join heads order by 1";
        assert_eq!(project.rows(stored), expected);
        assert_eq!(project.rows("select count(*) from transfers"), [transfers.len().to_string()]);
    }
}

#[test]
fn a_gap_that_waits_for_old_state_says_so_and_leaves_no_row_that_the_tip_made_meanwhile() {
    let pay = || [transfer(TOKEN, holder(1), holder(2), U256::ONE)];
    let chain = Chain::new(9);
    let reading = Reading::new(chain.mine_logs(pay()).finalize(), &[TRANSFERS]);
    reading.project.index(&chain);
    let reads = format!(
        "reads:
  - {{table: tokens, for: {{table: transfers, column: address}}, functions: [decimals() returns (uint8)]}}
  - {{table: seen, on: tokens, address: {WITNESS}, {SEEN}, args: [$address]}}"
    );
    reading.node.fail(Fault::PrunedBelow(2));
    let project = reading.declare(&[TRANSFERS, &reads]);
    let _squid = project.start("process");
    let says_why = || project.run("status").stdout.contains("Add an archive node");
    eventually(says_why, true);
    project.wait_for_head("eth", chain.mine_logs(pay()).mine_logs(pay()).finalize());
    assert_eq!(project.rows("select block_number from seen"), ["2"]);
    assert!(says_why());
    reading.node.heal();
    for table in ["tokens", "seen"] {
        eventually(
            || project.rows(&format!("select block_number from {table}")),
            vec!["1".to_string()],
        );
    }
}

#[test]
fn a_contract_that_a_call_finds_is_followed_from_that_block_on() {
    let (chain, child) = (Chain::new(6), Address::repeat_byte(7));
    let pay = |token| transfer(token, holder(1), holder(2), U256::ONE);
    chain.set_view(TOKEN, "vault()", child.into_word());
    chain
        .mine_logs([pay(child)])
        .mine_logs([pay(child), pay(TOKEN)])
        .mine_logs([pay(child), pay(holder(5))]);
    let followed = format!(
        "  - {{table: moves, signature: '{TRANSFER}', factory: {{table: vaults, column: vault}}}}
reads: [{{table: vaults, on: transfers, address: $address, function: vault() returns (address)}}]"
    );
    let [at_once, later] = [(); 2].map(|()| Reading::new(chain.finalize(), &[TRANSFERS]));
    later.project.index(&chain);
    for reading in [&at_once, &later] {
        reading.declare(&[TRANSFERS, &followed]).index(&chain);
        assert_eq!(reading.project.rows("select block_number from moves order by 1"), ["2", "3"]);
    }
    let files = at_once.declare(&[TRANSFERS, &followed, "files: {dest: out, format: csv}"]);
    files.index(&chain);
    files.index(chain.mine_logs([pay(child)]).finalize());
    let lines = |table| {
        fs::read_to_string(files.path(&format!("out/0000000004-0000000004/{table}.csv")))
            .unwrap()
            .lines()
            .count()
    };
    assert_eq!(["moves", "vaults"].map(lines), [2, 1]);
}

#[test]
fn a_pruned_node_passes_history_on_and_alone_it_says_what_is_missing() {
    let chain = Chain::new(7);
    let reading = Reading::new(chain.mine(20).finalize(), &[TRANSFERS, &sightings()]);
    let project = &reading.project;
    reading.node.fail(Fault::Pruned);
    let probed = project.run("probe").fails(1, &[]).stdout;
    assert!(probed.contains("node failed making a read") && probed.contains("archive"), "{probed}");
    let squid = project.start("process");
    eventually(|| project.run("status").stdout.contains("Add an archive node"), true);
    squid.stop();
    let archive = Server::node(&chain);
    project.edit(
        "squid.yaml",
        "${RPC_URL}'}",
        &format!("${{RPC_URL}}'}}, {{type: rpc, url: '{}'}}", archive.url),
    );
    project.index(&chain);
    assert_sightings(project, &chain);
}

#[test]
fn a_mistake_is_refused_at_the_start_with_its_line() {
    let reading = Reading::new(&Chain::new(1), &[]);
    let seen = |rest: &str| format!("{{table: seen, {SEEN}, {rest}}}");
    for (entry, words) in [
        (seen("on: transfers, address: $address, args: [$sender]"), "no column `sender`"),
        (seen("on: transfers, address: $address, args: [to]"), "write `$to`"),
        (seen("on: transfers, address: $address"), "takes 1 arguments"),
        (
            seen("on: transfers, address: $address, args: [$value]"),
            "of type uint256, and this takes address",
        ),
        (seen("on: transfers, address: $transaction_hash, args: [$to]"), "of type bytes32"),
        (seen("on: transfers, address: $address, args: [0x12]"), "0x12"),
        (seen("on: transfer, address: $address, args: [$to]"), "no decoded table `transfer`"),
        (seen("on: seen, address: $address, args: [$who]"), "break the cycle"),
        (seen("on: transfers, args: [$to]"), "needs the contract's `address`"),
        (seen("on: transfers, every: {blocks: 1}"), "needs one of"),
        ("{table: ticks, every: {seconds: 0}}".into(), "above 0"),
    ] {
        let project = reading.declare(&[TRANSFERS, &format!("reads: [{entry}]")]);
        project.run("process").fails(2, &["squid.yaml:", words]);
    }
    let project = reading.project.write("squid.yaml", manifest(&[TRANSFERS, &sightings()]));
    project.run("process").fails(2, &["squid.yaml:", "`type: rpc`"]);
}
