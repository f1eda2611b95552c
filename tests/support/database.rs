//! One Postgres for all tests, which squid itself embeds, and a database in it for each.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use itertools::Itertools;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection, Row, ValueRef};
use url::Url;

use crate::sim::{RUNTIME, distance};

/// The server stops when this process ends, and so closes the child's input.
static SERVER: LazyLock<(Url, Child)> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("postgres");
    fs::create_dir_all(&folder).unwrap();
    if !folder.join("squid.yaml").exists() {
        fs::write(folder.join("squid.yaml"), "chains: {none: {}}").unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_squid"));
    super::project::isolate(&mut command)
        .args(["sql", "--url", "--supervised"])
        .current_dir(&folder);
    let log = fs::File::create(folder.join("squid.log")).unwrap();
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
    let line = line.unwrap_or_else(|| {
        panic!("no Postgres: {}", fs::read_to_string(folder.join("squid.log")).unwrap())
    });
    (line.unwrap().parse().unwrap(), child)
});

static FOR_SQUID: LazyLock<Url> = LazyLock::new(|| distance::to_database(&SERVER.0));

pub struct Database {
    pub url: String,
    name: String,
}

impl Database {
    pub fn create() -> Self {
        let name = format!("test_{:016x}", getrandom::u64().unwrap());
        Connection::open(SERVER.0.as_str()).rows(&format!("create database {name}"));
        Self { url: SERVER.0.join(&name).unwrap().into(), name }
    }

    pub fn url_for_squid(&self) -> Url {
        FOR_SQUID.join(&self.name).unwrap()
    }

    /// As plain SQL, which needs no `psql` to load.
    pub fn dump(url: &str) -> String {
        let dumped = Command::new("pg_dump")
            .args(["--rows-per-insert=1000", "--no-owner", url])
            .output()
            .unwrap();
        assert!(dumped.status.success(), "{dumped:?}");
        let text = String::from_utf8(dumped.stdout).unwrap();
        text.lines().filter(|line| !line.is_empty() && !line.starts_with(['-', '\\'])).join("\n")
            + "\n"
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = Connection::open(SERVER.0.as_str())
            .try_rows(&format!("drop database {} with (force)", self.name));
    }
}

pub struct Connection(pub PgConnection);

impl Connection {
    pub fn open(url: &str) -> Self {
        Self::try_open(url).unwrap()
    }

    pub fn try_open(url: &str) -> Result<Self, String> {
        RUNTIME.block_on(PgConnection::connect(url)).map(Self).map_err(|error| error.to_string())
    }

    /// Each row as its values joined by `|`, with NULL as `∅`.
    pub fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, String> {
        let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.0));
        let text = |row: &sqlx::postgres::PgRow| {
            let values = (0..row.len()).map(|at| row.try_get_raw(at).unwrap());
            values
                .map(|value| if value.is_null() { "∅" } else { value.as_str().unwrap() })
                .join("|")
        };
        Ok(rows.map_err(|error| error.to_string())?.iter().map(text).collect())
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        self.try_rows(sql).unwrap()
    }
}
