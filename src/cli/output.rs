//! Results, on stdout and in new files.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{
        Write, {self},
    },
    path::Path,
};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};

use crate::support::secrets;

/// Whoever read the output, such as `head`, has had enough.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct Closed;

pub fn line(text: impl Display) -> Result<()> {
    write(&mut io::stdout(), text)
}

/// For reports that may quote a source or the database.
pub fn report(text: impl Display) -> Result<()> {
    line(secrets::scrub(&text.to_string()))
}

pub fn write(out: &mut impl Write, text: impl Display) -> Result<()> {
    writeln!(out, "{text}").map_err(unwritten)
}

pub fn bytes(out: &mut impl Write, bytes: &[u8]) -> Result<()> {
    out.write_all(bytes).map_err(unwritten)
}

pub fn flush(out: &mut impl Write) -> Result<()> {
    out.flush().map_err(unwritten)
}

fn unwritten(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Closed.into(),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    }
}

/// Control characters are escaped: a chain's text must not steer the terminal.
pub fn table(
    header: impl IntoIterator<Item = String>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let tame = |cell: String| {
        cell.chars()
            .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
            .collect::<String>()
    };
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header.into_iter().map(tame));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(tame))).to_string()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Overwrites nothing.
pub fn create(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| File::create_new(path)?.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot create {}", path.display()))
}
