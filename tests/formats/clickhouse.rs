//! ClickHouse's databases, whose formats are numbered apart.

use std::{fs, path::Path};

use super::{FrozenChain, STORED_HEAD, project};
use crate::support::{ClickHouse, Project, eventually};

/// Stands for the database's name in a dump.
const NAME: &str = "the_database";

#[track_caller]
fn follow(project: &Project, database: &ClickHouse, chain: &FrozenChain) {
    database.serve(project);
    let squid = project.start("process --manifest clickhouse.yaml");
    let head = chain.view.lock().unwrap().head;
    let last = || database.try_rows("select max(block_number) from transfers");
    eventually(last, Ok(vec![head.to_string()]));
    squid.stop().succeeds();
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_database_of_format_1_undoes_its_unfinalized_blocks_and_goes_on() {
    let ((project, [chain, _]), stored, clean) = (project(), ClickHouse::new(), ClickHouse::new());
    let dump = include_str!("1/clickhouse.sql").replace(NAME, &stored.database);
    for statement in dump.split_terminator(";\n") {
        stored.engine.post(&[], statement.into()).unwrap();
    }
    assert_eq!(stored.rows("select count() from transfers"), [STORED_HEAD.to_string()]);
    {
        let mut view = chain.view.lock().unwrap();
        (view.head, view.forks_after) = (STORED_HEAD + 3, Some(22));
    }
    let [upgraded, clean] = [&stored, &clean].map(|database| {
        follow(&project, database, &chain);
        database.rows("select * from transfers order by block_number")
    });
    assert_eq!(upgraded, clean);
}

/// `RELEASED=path/to/squid FORMAT=1 cargo test write_the_dump -- --ignored`
#[test]
#[ignore = "needs the binary of a release"]
fn write_the_dump() {
    let variable = |name| std::env::var(name).unwrap();
    let ((project, [chain, _]), database) = (project(), ClickHouse::new());
    project.use_program(variable("RELEASED"));
    follow(&project, &database, &chain);
    let (name, mut dump) = (&database.database, format!("create database {NAME};\n"));
    let text =
        |sql: String| String::from_utf8(database.engine.post(&[], sql.into()).unwrap()).unwrap();
    let tables = format!("from system.tables where database = '{name}'");
    dump += &text(format!(
        "select create_table_query || ';' {tables} order by engine = 'View', name format TSVRaw"
    ));
    for table in database.rows(&format!("select name {tables} and total_rows > 0 order by 1")) {
        let rows = text(format!("select * from {name}.{table} format Values"));
        dump += &format!("insert into {name}.{table} values {rows};\n");
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    let path = folder.join(variable("FORMAT")).join("clickhouse.sql");
    fs::write(path, dump.replace(name, NAME)).unwrap();
}
