//! `range.from: latest`.

use crate::{
    mappings::mine_values,
    sim::{Chain, Fault, Server},
    support::{Project, TRANSFERS, manifest},
};

#[test]
fn latest_is_the_head_of_the_first_run_in_every_later_one() {
    let chain = Chain::new(1);
    let portal = Server::portal(chain.mine(50));
    let early = "  - {table: early, signature: 'Early()', range: {from: 0}}";
    let project =
        Project::new(&manifest(&[TRANSFERS, early, "range: {from: Latest, to: '${TO:-}'}"]));
    project.set("PORTAL_URL", &portal.url);
    portal.fail(Fault::down());
    project.run("process").fails(1, &["no source tells its head"]);
    portal.heal();
    project.run("migrate").succeeds();
    for _ in 0..2 {
        project.index(chain.mine(20));
    }
    let block = |row: &String| row.split('|').next().unwrap().parse::<u64>().unwrap();
    let mut since = chain.transfers();
    since.retain(|row| block(row) >= 50);
    assert_eq!(project.transfers(), since);
    portal.fail(Fault::down());
    assert!(project.run("migrate").succeeds().stdout.contains("nothing to change"));
}

#[test]
fn a_folder_remembers_it_too() {
    let chain = Chain::new(1);
    let portal = Server::portal(chain.mine(50));
    let parts =
        [TRANSFERS, "range: {from: latest, to: '${TO:-}'}", "files: {dest: out, format: csv}"];
    let project = Project::without_database(&manifest(&parts));
    project.set("PORTAL_URL", &portal.url).index(&chain);
    (0..2).for_each(|_| mine_values(&chain, &[1]));
    project.index(&chain);
    assert!(
        ["out/0000000050-0000000050", "out/0000000051-0000000052"]
            .iter()
            .all(|it| project.path(it).exists())
    );
}
