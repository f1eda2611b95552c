//! A ClickHouse for tests: the server that `CLICKHOUSE_URL` names, or else its engine behind
//! `clickhouse.py`. Each test has a database in it.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
};

use tempfile::TempDir;
use url::Url;

use super::{HTTP, Project, free_port};
use crate::sim::RUNTIME;

/// The part of a manifest that [`ClickHouse::serve`] completes.
pub const CLICKHOUSE: &str =
    "clickhouse: {url: '${CH_URL}', database: '${CH_DATABASE}', compression: '${CH_ZSTD:-}'}";
const PASSWORD: &str = "s3cret+Pa55";

static SHARED: LazyLock<Arc<Engine>> = LazyLock::new(|| Engine::start("clickhouse"));

pub struct Engine {
    /// With the user and the password.
    pub url: Url,
    /// It stops when this process ends, and so closes its input.
    shim: Option<(TempDir, Mutex<Child>)>,
}

impl Engine {
    pub fn is_at_hand() -> bool {
        python().exists() || std::env::var_os("CLICKHOUSE_URL").is_some()
    }

    /// One engine at a time may have a name.
    pub fn start(name: &str) -> Arc<Self> {
        if let Ok(url) = std::env::var("CLICKHOUSE_URL") {
            return Self { url: url.parse().unwrap(), shim: None }.into();
        }
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        // A static is never dropped, so the last run has left its files.
        let _ = std::fs::remove_dir_all(&parent);
        std::fs::create_dir_all(&parent).unwrap();
        let (folder, port) = (TempDir::new_in(parent).unwrap(), free_port());
        let child = launch(folder.path(), port).into();
        let url = format!("http://default:{PASSWORD}@127.0.0.1:{port}").parse().unwrap();
        Self { url, shim: Some((folder, child)) }.into()
    }

    /// `kill -9` and a new start. A real server is left alone.
    pub fn crash(&self) {
        let Some((folder, child)) = &self.shim else { return };
        let mut child = child.lock().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        *child = launch(folder.path(), self.url.port().unwrap());
    }

    pub fn post(&self, parameters: &[(&str, &str)], body: Vec<u8>) -> Result<Vec<u8>, String> {
        let mut url: Url = self.url.origin().ascii_serialization().parse().unwrap();
        url.query_pairs_mut().extend_pairs(parameters).append_pair("wait_end_of_query", "1");
        let user = Some(self.url.username()).filter(|user| !user.is_empty()).unwrap_or("default");
        let request = HTTP.post(url).header("x-clickhouse-user", user);
        let request = request.header("x-clickhouse-key", self.url.password().unwrap_or_default());
        let reply = RUNTIME.block_on(async {
            let response = request.body(body).send().await?;
            reqwest::Result::Ok((response.status(), response.bytes().await?))
        });
        match reply.map_err(|error| error.to_string())? {
            (status, body) if status.is_success() => Ok(body.into()),
            (_, body) => Err(String::from_utf8_lossy(&body).into()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(child) = self.shim.as_mut().and_then(|(_, child)| child.get_mut().ok()) {
            let _ = (child.kill(), child.wait());
        }
    }
}

fn python() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/chdb/bin/python")
}

fn launch(folder: &Path, port: u16) -> Child {
    let mut command = Command::new(python());
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/clickhouse.py"));
    command.arg(folder).args([&port.to_string(), PASSWORD]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
    assert!(line.is_some(), "the engine did not start: run `just clickhouse`");
    child
}

/// A database that does not exist yet.
pub struct ClickHouse {
    pub engine: Arc<Engine>,
    pub database: String,
}

impl ClickHouse {
    pub fn new() -> Self {
        Self::on(&SHARED)
    }

    pub fn on(engine: &Arc<Engine>) -> Self {
        let database = format!("test_{:016x}", getrandom::u64().unwrap());
        Self { engine: engine.clone(), database }
    }

    pub fn serve(&self, project: &Project) {
        project.set("CH_URL", &self.engine.url).set("CH_DATABASE", &self.database);
    }

    /// Each row as its values joined by `|`, with NULL as `∅`.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        let text = self.engine.post(&[("database", &self.database)], sql.into())?;
        let lines = String::from_utf8(text).unwrap();
        Ok(lines.lines().map(|line| line.replace('\t', "|").replace(r"\N", "∅")).collect())
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).unwrap()
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        let _ = self.engine.post(&[], format!("drop database if exists {}", self.database).into());
    }
}
