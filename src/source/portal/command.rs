//! A custom source: a program that answers one request at a time on its standard streams.
//! `docs/custom-sources.md` gives the protocol.

use std::{
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
};

use async_stream::try_stream;
use async_trait::async_trait;
use futures_util::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
};

use super::{Answer, Transport};
use crate::{
    chain::evm::node::quantity,
    model::BlockRef,
    source::{
        Failure, MAX_REPLY_BYTES, Outlook, Reason, StreamError,
        http::{SILENCE, within},
    },
    support::json::{Object, excerpt},
};

/// A stream, a head poll and a probe may run at once.
const MAX_IDLE: usize = 3;

#[derive(Clone)]
pub struct Command {
    program: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
    idle: Arc<Mutex<Vec<Process>>>,
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Opening {
    head: Option<u64>,
    finalized: Option<BlockRef>,
    previous_blocks: Option<Vec<BlockRef>>,
}

/// Of the block on a line, since a program may send more of them than were asked for.
fn number_of(line: &[u8]) -> Option<u64> {
    let block = Object::parse(str::from_utf8(line).ok()?).ok()?;
    quantity(block.get::<Object<'_>>("header").ok()?.plain("number")?).ok()
}

impl Command {
    pub fn new(program: PathBuf, arguments: Vec<String>, folder: PathBuf) -> Self {
        Self { program, arguments, folder, idle: Arc::default() }
    }

    async fn ask<T: DeserializeOwned>(&self, request: Value) -> Result<(Process, T), Failure> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut process = idle.map_or_else(|| self.start(), Ok)?;
        let line = within(SILENCE, async {
            // A program that has gone is found by the read, with its exit status.
            let _ = process.input.write_all(format!("{request}\n").as_bytes()).await;
            process.line().await
        });
        let line = String::from_utf8_lossy(&line.await?).into_owned();
        let answer = serde_json::from_str(&line);
        Ok((
            process,
            answer.map_err(|error| {
                Failure::invalid(format!("the program answered `{}`: {error}", excerpt(&line)))
            })?,
        ))
    }

    fn start(&self) -> Result<Process, Failure> {
        let mut command = tokio::process::Command::new(&self.program);
        // In its own group, so that Ctrl-C reaches squid alone. The program ends when its input
        // does.
        command.args(&self.arguments).current_dir(&self.folder).process_group(0).kill_on_drop(true);
        let failed = |why: String| {
            Failure::new(
                Reason::Connection,
                format!("cannot start `{}`: {why}", self.program.display()),
            )
            .with_outlook(Outlook::Refused)
        };
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| failed(error.to_string()))?;
        let (input, output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or_else(|| failed("it has no pipes".into()))?;
        Ok(Process { child, input, output: BufReader::with_capacity(1 << 16, output) })
    }

    fn release(&self, process: Process) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE {
            idle.push(process);
        }
    }
}

impl Process {
    async fn line(&mut self) -> Result<Vec<u8>, Failure> {
        let mut line = vec![];
        let read =
            (&mut self.output).take(MAX_REPLY_BYTES as u64).read_until(b'\n', &mut line).await;
        if line.len() == MAX_REPLY_BYTES {
            return Err(super::lines::too_long());
        }
        if read.is_ok() && line.ends_with(b"\n") {
            return Ok(line);
        }
        let status = self
            .child
            .wait()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        Err(Failure::new(Reason::Connection, format!("the program ended ({status})")))
    }
}

#[async_trait]
impl Transport for Command {
    async fn head(&self, finalized: bool) -> Result<Option<BlockRef>, Failure> {
        let command = self.clone();
        // Outlives a poll that times out, so that a program that is slow to start is ready for the
        // next one.
        let asked = tokio::spawn(async move {
            let (process, head) =
                command.ask(json!({"method": "head", "finalized": finalized})).await?;
            command.release(process);
            Ok(head)
        });
        asked.await.unwrap_or_else(|error| Err(Failure::new(Reason::Connection, error.to_string())))
    }

    async fn query(
        &self,
        query: Map<String, Value>,
        finalized: bool,
    ) -> Result<Answer, StreamError> {
        let request = json!({"method": "stream", "finalized": finalized, "query": query});
        let (mut process, opening): (_, Opening) = self.ask(request).await?;
        if let Some(previous) = opening.previous_blocks {
            self.release(process);
            return Err(StreamError::Fork(previous));
        }
        let Opening { head, finalized, .. } = opening;
        let mut line = within(SILENCE, process.line()).await?;
        let is_end = |line: &[u8]| line.trim_ascii().is_empty();
        let bound = |name| query.get(name).and_then(Value::as_u64);
        let asked = bound("fromBlock").unwrap_or(0)..=bound("toBlock").unwrap_or(u64::MAX);
        while number_of(&line).is_some_and(|number| number < *asked.start()) {
            line = within(SILENCE, process.line()).await?;
        }
        if is_end(&line) && head < Some(*asked.start()) {
            self.release(process);
            return Ok(Answer { head, finalized, body: None });
        }
        let command = self.clone();
        let body = try_stream! {
            while !is_end(&line) {
                if number_of(&line).is_none_or(|number| number <= *asked.end()) {
                    yield line.into();
                }
                line = process.line().await?;
            }
            command.release(process);
        };
        Ok(Answer { head, finalized, body: Some(body.boxed()) })
    }
}
