//! A user's folder, with its manifest, its variables and its database.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{Connection, Database, Outcome, Process, eventually};
use crate::sim::Chain;

/// The `events` entry that [`Chain::transfers`] is the truth for.
pub const TRANSFERS: &str = "
events:
  - table: transfers
    signature: Transfer(address indexed from, address indexed to, uint256 value)
    address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
";
/// With [`Project::with_balances`], the mapping that [`Chain::balances`] is the truth for.
pub const BALANCES: &str = "mappings: [balances.sql]";
/// `sources` with a Portal and a node, and a policy that does not keep a test waiting.
pub const STANDBY: &str = "
sources: [{type: portal, name: portal, url: '${PORTAL_URL}'}, {type: rpc, name: node, url: '${RPC_URL}'}]
policy: {cooldownMs: 300, freshnessTickMs: 50, headTtlMs: 100, allDownPollMs: 50, maxLagBlocks: 3, maxLagMs: 100, backfillPatienceMs: 300, headPollTimeoutMs: 2000}
";

/// A manifest with one chain, `eth`, made of these unindented parts. Without `sources` it reads
/// `${PORTAL_URL}`, and it ends at `${TO}` unless it has a `range`.
pub fn manifest(parts: &[&str]) -> String {
    let mut chain = parts.join("\n");
    for default in ["sources: [{type: portal, url: '${PORTAL_URL}'}]", "range: {to: '${TO:-}'}"] {
        let key = default.split(' ').next().unwrap();
        if !chain.lines().any(|line| line.starts_with(key)) {
            chain = format!("{chain}\n{default}");
        }
    }
    chain
        .lines()
        .filter(|line| !line.is_empty())
        .fold("chains:\n  eth:\n".into(), |text, line| text + "    " + line + "\n")
}

/// Keeps the developer's own settings out.
pub(super) fn isolate(command: &mut Command) -> &mut Command {
    let is_needed = |name: &str| {
        ["PATH", "HOME", "LD_LIBRARY_PATH", "XDG_CACHE_HOME"].contains(&name)
            || name.starts_with("SQUID_POSTGRES_")
    };
    command
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed)))
}

pub struct Project {
    folder: TempDir,
    program: RefCell<PathBuf>,
    variables: RefCell<BTreeMap<String, String>>,
    connection: OnceCell<RefCell<Connection>>,
    database: Option<Database>,
}

impl Project {
    /// With an empty database of its own, in `DB_URL`.
    pub fn new(manifest: &str) -> Self {
        let database = Database::create();
        let project = Self::without_database(manifest);
        project.set("DB_URL", database.url_for_squid());
        Self { database: Some(database), ..project }
    }

    /// For files, for errors, and for the embedded database.
    pub fn without_database(manifest: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let program = RefCell::new(env!("CARGO_BIN_EXE_squid").into());
        let project = Self {
            folder,
            program,
            variables: RefCell::default(),
            connection: OnceCell::new(),
            database: None,
        };
        project.write("squid.yaml", manifest);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Writes this manifest with a `Balance` entity, and the mapping that [`BALANCES`] names.
    pub fn with_balances(&self, manifest: &str) -> &Self {
        let mapping = r#"insert into balance (id, value)
            select holder, sum(delta) from batch_transfers, lateral (values ("from", -value), ("to", value)) as change (holder, delta)
            group by holder
            on conflict (id) do update set value = balance.value + excluded.value;"#;
        self.write("schema.graphql", "type Balance @entity { id: ID! value: BigInt! }")
            .write("balances.sql", mapping);
        self.write("squid.yaml", format!("entities: schema.graphql\n{manifest}"))
    }

    /// Copies in a folder of the repository, such as `examples/erc20`.
    pub fn copy_from(&self, folder: &str) -> &Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.strip_prefix(&root).unwrap().to_str().unwrap() {
                    name if name.starts_with('.') => {}
                    _ if path.is_dir() => folders.push(path),
                    name => drop(self.write(name, fs::read(&path).unwrap())),
                }
            }
        }
        self
    }

    /// An environment variable for the commands that follow.
    pub fn set(&self, name: &str, value: impl ToString) -> &Self {
        self.variables.borrow_mut().insert(name.into(), value.to_string());
        self
    }

    pub fn get(&self, name: &str) -> String {
        self.variables.borrow()[name].clone()
    }

    /// Another build of squid for the commands that follow.
    pub fn use_program(&self, path: impl Into<PathBuf>) {
        self.program.replace(path.into());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&*self.program.borrow());
        isolate(&mut command)
            .args(arguments)
            .envs(&*self.variables.borrow())
            .current_dir(&self.folder);
        command
    }

    /// `line` is split at spaces.
    pub fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).wait()
    }

    /// Makes the chain's head final, and indexes up to it.
    #[track_caller]
    pub fn index(&self, chain: &Chain) -> Outcome {
        let outcome = self.set("TO", chain.finalize().head().number).run("process").succeeds();
        self.set("TO", "");
        outcome
    }

    /// `squid test`, on the server that all tests share.
    #[track_caller]
    pub fn test(&self, arguments: &str) -> Outcome {
        self.run(format!("test --server {} {arguments}", self.database_url()).trim_end())
    }

    pub fn has_database(&self) -> bool {
        self.database.is_some()
    }

    pub fn database_url(&self) -> &str {
        &self.database.as_ref().expect("this project has no database of its own").url
    }

    /// See [`Connection::try_rows`].
    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        self.connection
            .get_or_init(|| Connection::open(self.database_url()).into())
            .borrow_mut()
            .try_rows(sql)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).unwrap()
    }

    /// In the form of [`Chain::transfers`].
    #[track_caller]
    pub fn transfers(&self) -> Vec<String> {
        self.rows(Self::TRANSFER_ROWS)
    }

    pub const BALANCE_ROWS: &str = "select id, value from balance order by 1";
    pub const TRANSFER_ROWS: &str = r#"select block_number, log_index, transaction_hash, "from", "to", value from transfers order by 1, 2"#;

    /// Waits until the chain of this name stands at the simulated chain's head.
    #[track_caller]
    pub fn wait_for_head(&self, name: &str, chain: &Chain) {
        let position =
            || self.try_rows(&format!("select height, hash from {name}_processor.squid_status"));
        eventually(position, Ok(vec![format!("{}|{}", chain.head().number, chain.head().hash)]));
    }

    /// Waits for the head of chain `eth`, and compares the transfers.
    #[track_caller]
    pub fn assert_follows(&self, chain: &Chain) {
        self.wait_for_head("eth", chain);
        assert_eq!(self.transfers(), chain.transfers());
    }
}
