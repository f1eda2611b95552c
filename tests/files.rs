//! From a Portal into files.

use std::{fs, path::PathBuf};

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::U256;
use itertools::Itertools;
use nix::sys::signal::Signal;
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use serde_json::{Value, json};

use crate::{
    sim::{Chain, Fault, Log, Server, TOKEN, holder, transfer},
    support::{Process, Project, TRANSFERS, eventually, manifest},
};

const FILES: &str = "files: {dest: out, format: '${FORMAT:-csv}', chunkSizeMb: '${MB:-0.002}', chunkSeconds: '${SECONDS:-600}'}";
const COLUMNS: [&str; 6] = ["block_number", "log_index", "transaction_hash", "from", "to", "value"];

fn project(blocks: u64) -> (Project, Chain, Server) {
    let (project, chain) =
        (Project::without_database(&manifest(&[TRANSFERS, FILES])), Chain::new(1).unproven());
    let portal = Server::portal(chain.mine(blocks).finalize());
    project.set("PORTAL_URL", &portal.url);
    (project, chain, portal)
}

/// What `out/*-*` finds.
fn chunks(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.path("out")).into_iter().flatten().map(Result::unwrap);
    entries
        .filter(|entry| entry.file_name().to_str().unwrap().contains('-'))
        .map(|entry| entry.path())
        .sorted()
        .collect()
}

/// The rows of one file in any format, as JSON objects. CSV must need no quotes.
fn records(path: PathBuf) -> Vec<Value> {
    match path.extension().unwrap().to_str().unwrap() {
        "parquet" => {
            let reader = SerializedFileReader::new(fs::File::open(path).unwrap()).unwrap();
            let value = |field: &Field| {
                if let Field::Str(text) = field { json!(text) } else { json!(field.to_string()) }
            };
            let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
            rows.map(|row| {
                row.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
            })
            .collect()
        }
        "jsonl" => {
            fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect()
        }
        _ => {
            let text = fs::read_to_string(path).unwrap();
            let (header, rows) = text.split_once('\n').unwrap();
            rows.lines().map(|row| header.split(',').zip_eq(row.split(',')).collect()).collect()
        }
    }
}

/// In the form of [`Chain::transfers`].
fn transfers(project: &Project, format: &str) -> Vec<String> {
    let all = chunks(project)
        .into_iter()
        .flat_map(|chunk| records(chunk.join(format!("transfers.{format}"))));
    all.map(|record| COLUMNS.iter().map(|name| record[name].to_string().replace('"', "")).join("|"))
        .collect()
}

fn status(project: &Project) -> Value {
    project.run("status --json").succeeds().stdout.parse::<Value>().unwrap()["chains"][0].take()
}

#[test]
fn every_format_holds_the_chain_and_resumes() {
    for format in ["parquet", "csv", "jsonl"] {
        let (project, chain, _portal) = project(40);
        project.set("FORMAT", format).index(chain.mine_logs([transfer(
            TOKEN,
            holder(1),
            holder(2),
            U256::MAX,
        )]));
        project.index(chain.mine(20));
        assert_eq!(transfers(&project, format), chain.transfers(), "{format}");
        assert_eq!(
            fs::read_to_string(project.path("out/status.txt")).unwrap(),
            format!("61\n{}", chain.head().hash)
        );
        assert!(!project.path(".squid").exists());
    }
}

#[test]
fn csv_quotes_text_and_disarms_formulas() {
    let (project, chain, _portal) = project(0);
    let note = "events: [{table: notes, signature: 'Note(string text, int256 amount)'}]";
    let log = |text: &str| {
        Log::new(
            TOKEN,
            "Note(string,int256)",
            &[],
            vec![text.to_owned().into(), DynSolValue::Uint(U256::MAX, 256)],
        )
    };
    project
        .write("squid.yaml", manifest(&[note, FILES]))
        .index(chain.mine_logs(["=1+1", "a,\"b\"\nc", ""].map(log)));
    let text = fs::read_to_string(chunks(&project)[0].join("notes.csv")).unwrap();
    for end in [",'=1+1,-1\n", ",\"a,\"\"b\"\"\nc\",-1\n", ",\"\",-1\n"] {
        assert!(text.contains(end), "no {end:?} in {text}");
    }
}

#[test]
fn at_the_tip_only_final_blocks_appear_by_age_or_on_a_stop() {
    let (project, chain, _portal) = project(20);
    let squid = project.set("MB", 64).set("SECONDS", 1).start("process");
    let settled = chain.transfers();
    chain.mine(5);
    eventually(|| transfers(&project, "csv"), settled);
    squid.stop().succeeds();

    let squid = project.set("SECONDS", 600).start("process");
    chain.reorg(3).finalize();
    eventually(|| status(&project)["openChunkHeight"].take(), 26);
    assert_eq!(status(&project)["state"], "caught up");
    squid.stop().succeeds();
    assert_eq!(transfers(&project, "csv"), chain.transfers());
    assert_eq!(status(&project)["state"], "stopped");
}

#[test]
fn a_killed_run_leaves_only_whole_chunks() {
    let (project, chain, _portal) = project(30);
    project.index(&chain);
    let whole = chain.transfers();
    let squid = project.set("MB", 64).start("process");
    chain.mine(30).finalize();
    eventually(|| status(&project)["openChunkHeight"].take(), 60);
    squid.signal(Signal::SIGKILL);
    squid.wait();
    assert_eq!(transfers(&project, "csv"), whole);
    project.index(&chain);
    assert_eq!(transfers(&project, "csv"), chain.transfers());
    for debris in ["out/_squid/staging", "out/_squid/writers"] {
        assert_eq!(fs::read_dir(project.path(debris)).unwrap().count(), 0);
    }
}

#[test]
fn a_failed_write_leaves_no_chunk_and_says_why() {
    let (project, chain, portal) = project(200);
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 16; exec \"$0\" process",
        env!("CARGO_BIN_EXE_squid"),
    ]);
    limited
        .env_clear()
        .envs([("PORTAL_URL", &*portal.url), ("TO", "200"), ("MB", "64")])
        .current_dir(project.path(""));
    Process::start(&mut limited).wait().fails(1, &["cannot write to", "too large"]);
    assert!(chunks(&project).is_empty());
    assert_eq!(status(&project)["state"], "failed");
    project.index(&chain);
    assert_eq!(transfers(&project, "csv"), chain.transfers());
    assert_eq!(status(&project)["trouble"], Value::Null);
}

#[test]
fn a_folder_takes_one_chain_and_one_manifest() {
    let (project, chain, _portal) = project(10);
    project.index(&chain);
    let original = manifest(&[TRANSFERS, FILES]);
    for (from, to, words) in [
        ("eth:", "bsc:", "belongs to chain eth"),
        (":-csv", ":-jsonl", "it holds csv files"),
        ("table: transfers", "table: moves", "its tables are transfers"),
        ("uint256 value", "uint256 amount", "from, to, value"),
        ("range: {", "range: {from: 5, ", "`transfers` has another range"),
    ] {
        project.write("squid.yaml", original.replace(from, to)).run("process").fails(1, &[words]);
    }
    project.write("squid.yaml", original);
    fs::create_dir(project.path("out/0000000009-0000000012")).unwrap();
    project.run("process").fails(1, &["0000000009-0000000012 of out overlap"]);
}

#[test]
fn a_live_writer_keeps_others_out_and_shows_its_trouble() {
    let (project, _chain, portal) = project(10);
    assert_eq!(status(&project)["state"], "not started");
    assert!(!project.path("out").exists());
    portal.fail(Fault::down());
    let squid = project.start("process");
    eventually(|| status(&project)["state"].take(), "stuck");
    assert!(status(&project)["trouble"].as_str().unwrap().contains("503"));
    project.run("process").fails(1, &[&format!("process {} on", squid.id()), "chain eth"]);
}

#[test]
fn shards_follow_a_factory_and_an_unsharded_run_fills_the_rest() {
    let (project, chain, _portal) = project(0);
    let events = "
events:
  - {table: tokens, signature: 'Created(address token)'}
  - table: transfers
    signature: Transfer(address indexed from, address indexed to, uint256 value)
    factory: {table: tokens, column: token}
";
    chain
        .mine_logs([Log::new(holder(9), "Created(address)", &[], vec![TOKEN.into()])])
        .mine(78)
        .finalize();
    project.write("squid.yaml", manifest(&[events, FILES])).set("TO", 79);
    for shard in ["3/4", "1/4"].map(|shard| project.start(&format!("process --shard {shard}"))) {
        shard.wait().succeeds();
    }
    assert_eq!(status(&project)["missing"], json!([{"from": 0, "to": 19}, {"from": 40, "to": 59}]));
    project.index(chain.mine(10));
    assert_eq!(transfers(&project, "csv"), chain.transfers());
    assert_eq!(
        chunks(&project).into_iter().flat_map(|chunk| records(chunk.join("tokens.csv"))).count(),
        1
    );
    assert_eq!(status(project.set("TO", 89))["state"], "finished");
    project.set("TO", "").run("process --shard 0/4").fails(2, &["range.to"]);
}

#[test]
fn a_rollback_drops_whole_chunks() {
    let (project, chain, _portal) = project(20);
    project.index(&chain);
    let kept = chain.transfers();
    project.index(chain.mine(20));
    project.run("rollback --to 20 --yes").succeeds();
    assert_eq!(transfers(&project, "csv"), kept);
    project.index(chain.rewind(20).mine(25));
    assert_eq!(transfers(&project, "csv"), chain.transfers());
}
