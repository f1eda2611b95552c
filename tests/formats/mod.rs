//! What each release stored opens whole. A numbered folder holds one format, exactly as its release
//! wrote it.

mod clickhouse;
mod frozen_chain;

use std::{fs, path::Path, process::Command};

use self::frozen_chain::{FINALIZED, FrozenChain, View};
use crate::support::{Database, Process, Project, eventually};

const CHAINS: [&str; 2] = ["eth", "bsc"];
const HAS_IMAGES: &str = "select count(image) between 1 and count(*) - 1 from squid_undo";
const STORED_HEAD: u64 = 30;
const TABLES: [&str; 5] = ["transfers", "added", "logs", "account", "balance"];

fn project() -> (Project, [FrozenChain; 2]) {
    let view = |id| View { id, head: STORED_HEAD, forks_after: None, serves_history: true };
    let (project, chains) = (Project::new(""), [1, 2].map(|id| FrozenChain::serve(view(id))));
    project
        .copy_from("tests/formats/project")
        .set("ETH_URL", &chains[0].url)
        .set("BSC_URL", &chains[1].url);
    (project, chains)
}

/// Runs a chain until it stands at its head, with so many gaps.
#[track_caller]
fn follow(project: &Project, name: &str, chain: &FrozenChain, gaps: usize) -> Process {
    let (squid, view) =
        (project.start(&format!("process --chain {name}")), *chain.view.lock().unwrap());
    let state = format!(
        "select hash, jsonb_array_length(build -> 'gaps') from {name}_processor.squid_status, {name}_processor.squid_build"
    );
    eventually(|| project.try_rows(&state), Ok(vec![format!("{}|{gaps}", view.hash(view.head))]));
    squid
}

fn contents(project: &Project) -> [Vec<String>; TABLES.len()] {
    TABLES.map(|table| project.rows(&format!("select t::text from {table} t order by 1")))
}

#[test]
fn a_database_of_format_1_goes_on() {
    let journal = "select string_agg(distinct change::text, '') = 'CIU' from squid_undo";
    fills_its_gap_and_undoes_its_unfinalized_blocks(include_str!("1/database.sql"), journal);
}

#[test]
fn a_database_of_format_2_goes_on() {
    fills_its_gap_and_undoes_its_unfinalized_blocks(include_str!("2/database.sql"), HAS_IMAGES);
}

#[test]
fn a_database_of_format_3_goes_on() {
    fills_its_gap_and_undoes_its_unfinalized_blocks(include_str!("3/database.sql"), HAS_IMAGES);
}

/// `journal` asks whether the dump's journal has each kind of entry.
fn fills_its_gap_and_undoes_its_unfinalized_blocks(dump: &str, journal: &str) {
    let (upgraded, chains) = project();
    upgraded.rows(dump);
    upgraded.rows("reset all");
    assert_eq!(upgraded.rows(journal), ["t"]);
    let status = upgraded.run("status").succeeds().stdout;
    assert!(status.contains("missing blocks 1 to 20"), "{status}");
    let versions = format!(
        "select xmin::text, ctid from transfers where block_number <= {FINALIZED} order by 2"
    );
    let before = upgraded.rows(&versions);

    let clean = Project::new("");
    clean
        .copy_from("tests/formats/project")
        .set("ETH_URL", &chains[0].url)
        .set("BSC_URL", &chains[1].url);
    for (chain, forks_after) in chains.iter().zip([22, 26]) {
        let mut view = chain.view.lock().unwrap();
        (view.head, view.forks_after) = (STORED_HEAD + 3, Some(forks_after));
    }
    for (name, chain) in CHAINS.into_iter().zip(&chains) {
        follow(&upgraded, name, chain, 0).stop().succeeds();
        follow(&clean, name, chain, 0).stop().succeeds();
    }
    assert_eq!(contents(&upgraded), contents(&clean));
    assert_eq!(upgraded.rows(&versions), before, "finalized rows were written again");
    assert_eq!(upgraded.rows("select count(*) from retired"), [FINALIZED.to_string()]);
}

#[test]
fn a_mapping_that_fails_in_the_upgrade_can_still_be_corrected() {
    let (project, _chains) = project();
    project.rows(include_str!("1/database.sql"));
    project.rows("reset all");
    let before = contents(&project);
    project.rows("update bsc_processor.squid_build set build = replace(build::text, 'sum(value)', 'sum(value) / 0')::jsonb");
    assert!(
        project
            .run("migrate --dry-run")
            .succeeds()
            .stdout
            .contains("upgrade the schema to format 3")
    );
    project.run("migrate").fails(0, &["division by zero", "are rebuilt"]);
    assert_eq!(contents(&project), before);
}

#[test]
fn a_folder_of_format_1_is_continued() {
    let (project, _chains) = project();
    project
        .copy_from("tests/formats/1")
        .set("TO", FINALIZED)
        .run("process --manifest files.yaml")
        .succeeds();
    let blocks = |chunk: &str| {
        let text = fs::read_to_string(project.path(&format!("out/{chunk}/transfers.csv"))).unwrap();
        text.lines()
            .skip(1)
            .map(|line| line.split(',').nth(1).unwrap().parse().unwrap())
            .collect::<Vec<u64>>()
    };
    assert_eq!(blocks("0000000001-0000000010"), Vec::from_iter(1..=10));
    assert_eq!(blocks("0000000011-0000000020"), Vec::from_iter(11..=20));
}

/// `RELEASED=path/to/squid FORMAT=1 cargo test write_the_fixtures -- --ignored`, with `pg_dump` on
/// the path.
#[test]
#[ignore = "needs the binary of a release"]
fn write_the_fixtures() {
    let variable = |name| std::env::var(name).unwrap();
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(variable("FORMAT"));
    let (project, chains) = project();
    project.use_program(variable("RELEASED"));
    project.set("TO", 10).run("process --manifest files.yaml").succeeds();
    assert!(
        Command::new("cp")
            .arg("-r")
            .args([&project.path("out"), &folder])
            .status()
            .unwrap()
            .success()
    );

    follow(project.set("SECOND_TABLE", "retired"), "eth", &chains[0], 0).stop().succeeds();
    project.set("SECOND_TABLE", "added").run("migrate").succeeds();
    chains[0].view.lock().unwrap().serves_history = false;
    follow(&project, "eth", &chains[0], 1).stop().succeeds();
    follow(&project, "bsc", &chains[1], 0).stop().succeeds();
    fs::write(folder.join("database.sql"), Database::dump(project.database_url())).unwrap();
}
