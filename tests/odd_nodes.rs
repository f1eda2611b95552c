//! Nodes that skip heights, number logs in their own way, or have their own words.

use std::fs::{self, File};

use alloy_primitives::U256;
use itertools::Itertools;
use parquet::{file::reader::SerializedFileReader, record::RowAccessor};

use crate::{
    mocks::Announcer,
    sim::{Call, Chain, Fault, Server, TOKEN, Transaction, holder, transfer},
    support::{BALANCES, Project, TRANSFERS, eventually, manifest},
};

const NO_PRESET: u64 = 424_242;
const BACKFILLS: [&str; 2] = ["backfill: verified", "backfill: ranged"];

fn project(settings: &str, parts: &[&str], chain: &Chain) -> (Project, Server) {
    let node = Server::node(chain);
    let source = format!("sources: [{{type: rpc, url: '{}', {settings}}}]", node.url);
    (Project::new(&manifest(&[parts, &[&source, "policy: {allDownPollMs: 50}"]].concat())), node)
}

fn sent(logs: usize) -> Transaction {
    Transaction::emitting(vec![transfer(TOKEN, holder(1), holder(2), U256::ONE); logs])
}

#[test]
fn skipped_heights_are_passed_in_history_at_the_tip_and_at_a_ranges_end() {
    for backfill in BACKFILLS {
        let chain = Chain::new(1).with_id(NO_PRESET);
        chain.mine(1).skip(1).mine(6).skip(3).skip(40).mine(15).finalize();
        let (project, _node) = project(backfill, &[TRANSFERS], &chain);
        for to in [2, 11, 30] {
            project.set("TO", to).run("process").succeeds();
            let is_due =
                |row: &&String| row.split('|').next().unwrap().parse::<u64>().unwrap() <= to;
            assert_eq!(
                project.transfers(),
                chain.transfers().iter().filter(is_due).cloned().collect_vec()
            );
        }
        let squid = project.set("TO", "").start("process");
        project.assert_follows(&chain);
        for count in [1, 2, 5] {
            project.assert_follows(chain.skip(count));
        }
        // Blocks come to stand where there were none.
        project.assert_follows(chain.reorg(6));
        squid.stop().succeeds();

        let to = chain.head().number + 1;
        chain.skip(2);
        let squid = project.set("TO", to).start("process");
        squid.wait_for_log("to be final");
        chain.finalize();
        squid.wait().succeeds();
    }
}

#[test]
fn a_block_that_a_node_withholds_is_not_taken_for_a_skipped_one() {
    let chain = Chain::new(2).with_id(NO_PRESET);
    let (project, node) = project("", &[TRANSFERS], chain.mine(40));
    node.fail(Fault::Refuse(r#"eth_getBlockByNumber["0xa","#));
    let squid = project.start("process");
    squid.wait_for_log("not available");
    assert_eq!(project.rows("select count(*) from transfers where block_number >= 10"), ["0"]);
    squid.stop();
    node.heal();
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn logs_counted_in_each_transaction_get_their_places_in_the_block() {
    for backfill in BACKFILLS {
        let chain = Chain::new(3).numbering_logs(|_, in_transaction| in_transaction);
        let (project, _node) =
            project(backfill, &[TRANSFERS], chain.mine_with([sent(2), sent(1)]).mine(30));
        project.index(&chain);
        assert_eq!(project.transfers(), chain.transfers());
    }
}

#[test]
fn tables_and_batches_are_widened_for_an_index_above_31_bits() {
    let chain = Chain::new(4);
    chain.mine_with([sent(1)]).mine_with([]).mine_with([]);
    let chain = chain.numbering_logs(|index, _| (3 << 30) + index);
    let (project, _node) = project("rpc: {checkLogIndex: false}", &[TRANSFERS, BALANCES], &chain);
    let manifest = fs::read_to_string(project.path("squid.yaml")).unwrap();
    project.with_balances(&manifest).index(&chain);
    // Few rows go inside a statement, and many by `COPY`.
    for logs in [2, 400] {
        project.index(chain.mine_with([sent(logs)]));
    }
    let indexes = "select count(*), min(log_index), max(log_index) from transfers";
    assert_eq!(project.rows(indexes), [format!("403|0|{}", (3u64 << 30) + 399)]);
    assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
}

#[test]
fn files_take_an_index_above_31_bits() {
    const HUGE: usize = 3 << 30;
    let chain = Chain::new(4);
    chain.mine_with([sent(1)]).mine_with([]).mine_with([]);
    let chain = chain.numbering_logs(|index, _| HUGE + index);
    chain.mine_with([sent(2)]);
    for format in ["parquet", "csv"] {
        let files = format!("files: {{dest: out, format: {format}}}");
        let (project, _node) = project("rpc: {checkLogIndex: false}", &[TRANSFERS, &files], &chain);
        project.index(&chain);
        let paths = fs::read_dir(project.path("out")).unwrap().map(|chunk| chunk.unwrap().path());
        let paths =
            paths.map(|chunk| chunk.join(format!("transfers.{format}"))).filter(|it| it.exists());
        let indexes = paths.sorted().flat_map(|path| -> Vec<i64> {
            if format == "csv" {
                let text = fs::read_to_string(path).unwrap();
                return text
                    .lines()
                    .skip(1)
                    .map(|row| row.split(',').nth(4).unwrap().parse().unwrap())
                    .collect();
            }
            let rows = SerializedFileReader::new(File::open(path).unwrap()).unwrap().into_iter();
            rows.map(Result::unwrap)
                .map(|row| row.get_long(4).or(row.get_int(4).map(i64::from)).unwrap())
                .collect()
        });
        assert_eq!(indexes.collect_vec(), [0, HUGE as i64, HUGE as i64 + 1], "{format}");
    }
}

#[test]
fn null_stands_for_an_empty_list() {
    for backfill in BACKFILLS {
        let chain = Chain::new(5).with_id(NO_PRESET);
        (0..12).for_each(|_| _ = chain.mine_with([]));
        let (project, node) = project(backfill, &[TRANSFERS], &chain);
        node.fail(Fault::Rewrite("[]", "null"));
        project.index(&chain);
        project.index(chain.mine(10));
        assert_eq!(project.transfers(), chain.transfers());
    }
}

#[test]
fn an_odd_transaction_stops_only_a_manifest_that_selects_it() {
    let chain = Chain::new(6);
    let call = |to: u8| Transaction {
        call: Call { to: holder(to.into()), input: vec![to].into(), failed: false },
        ..Transaction::default()
    };
    let items = "fields: {transaction: [input]}\ntransactions: [{where: {to: '${CALLEE}'}}]";
    let trusting = "rpc: {verifyTxRoot: false, verifyTxSender: false}";
    let (project, node) = project(trusting, &[items], chain.mine_with([call(1), call(2)]));
    node.fail(Fault::Rewrite(r#""input":"0x02""#, r#""input":"none""#));
    project.set("CALLEE", holder(2)).start("process").wait_for_log("cannot be `none`");
    project.set("CALLEE", holder(1)).run("migrate --allow-data-loss").succeeds();
    project.index(&chain);
    assert_eq!(project.rows("select input from transactions"), ["0x01"]);
}

#[test]
fn an_unknown_type_without_receipts_stops_with_its_remedy() {
    let chain = Chain::new(7);
    let (project, node) = project("", &["transactions: [{}]"], chain.mine_with([sent(1)]));
    node.fail(Fault::Rewrite(r#""type":"0x0""#, r#""type":"0x55""#));
    let squid = project.start("process");
    squid.wait_for_log("upgrade squid, or take them on trust with `rpc: {verifyTxRoot: false, verifyTxSender: false}`");
    assert_eq!(project.rows("select count(*) from transactions"), ["0"]);
}

#[test]
fn a_call_is_null_in_any_words_but_not_while_every_call_fails() {
    let chain = Chain::new(8);
    let reads = "reads: [{table: owners, for: [{table: transfers, column: to}], functions: ['decimals() returns (uint8)']}]";
    let (project, node) = project("", &[TRANSFERS, reads], chain.mine_with([sent(1)]).finalize());
    node.fail(Fault::Rewrite("execution reverted", "no luck"));
    let squid = project.start("process");
    squid.wait_for_log("no luck");
    assert_eq!(project.rows("select count(*) from owners"), ["0"]);
    node.fail(Fault::Refuse(format!("{:#x}", holder(2)).leak()));
    project.wait_for_head("eth", &chain);
    assert_eq!(project.rows("select decimals is null from owners"), ["t"]);
}

fn announced_by(announcer: &Announcer, settings: &str) -> Project {
    let (url, ws) = (&announcer.url, announcer.url.replace("http", "ws"));
    let source = format!("sources: [{{type: rpc, url: '{url}', ws: '{ws}', {settings}}}]");
    Project::new(&manifest(&[TRANSFERS, &source]))
}

#[test]
fn an_announced_block_is_read_by_its_logs_only_where_no_check_needs_more() {
    let trusting = "rpc: {verifyTxRoot: false, verifyReceiptsRoot: false, verifyLogsBloom: false, \
                    checkLogIndex: false}";
    for settings in ["", trusting] {
        let chain = Chain::new(30);
        let node = Server::node(chain.mine(5));
        let announcer = Announcer::new(&node.url, &chain);
        let project = announced_by(&announcer, settings);
        let _squid = project.start("process");
        for _ in 0..8 {
            project.assert_follows(chain.mine_with([sent(2), sent(1)]));
        }
        assert_eq!(announcer.was_asked("eth_getLogs"), settings == trusting);
        project.assert_follows(chain.reorg(3));
        // An index of logs that has nothing, against a bloom that has.
        node.fail(Fault::Rewrite(r#""result":[{"address""#, r#""result":[],"rest":[{"address""#));
        project.assert_follows(chain.mine_with([sent(1)]));
    }
}

#[test]
fn a_node_whose_announcements_are_ahead_of_its_blocks_is_waited_for() {
    let chain = Chain::new(31);
    let node = Server::node(chain.mine(5));
    let announcer = Announcer::new(&node.url, &chain);
    let project = announced_by(&announcer, "");
    let squid = project.start("process");
    project.assert_follows(&chain);
    project.assert_follows(chain.mine(1));
    node.fail(Fault::Frozen);
    let announced = format!(r#"["{:#x}","#, chain.mine(1).head().number);
    eventually(|| announcer.was_asked(&announced), true);
    // Longer than the quick retries.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!squid.log().contains("does not have"), "{}", squid.log());
    node.heal();
    project.assert_follows(&chain);
}
