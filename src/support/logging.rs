//! Logs on stderr: scrubbed of secrets, and above the progress bars.

use std::{
    io::{
        IsTerminal, Write, {self},
    },
    sync::LazyLock,
};

use indicatif::{MultiProgress, ProgressDrawTarget};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::secrets;

/// Hidden unless a person is watching.
pub static BARS: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::hidden()));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// `talkative` is the module whose information is shown, unless `RUST_LOG` says otherwise.
pub fn start(format: LogFormat, talkative: &str) {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("warn,{talkative}=info")));
    // What a mapping says with `raise notice` is for debugging, and the driver logs it as
    // information.
    let notices = if filter.max_level_hint() >= Some(LevelFilter::DEBUG) { "info" } else { "warn" };
    let filter = filter.add_directive(
        format!("sqlx::postgres::notice={notices}").parse().expect("a valid directive"),
    );
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Stderr).with_target(false);
    let watched = io::stderr().is_terminal() && format == LogFormat::Text;
    if watched {
        BARS.set_draw_target(ProgressDrawTarget::stderr());
    }
    match format {
        LogFormat::Text => logs.with_ansi(watched && std::env::var_os("NO_COLOR").is_none()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// A closed stderr is no reason to stop indexing.
pub fn print(text: &str) {
    let _ = BARS.suspend(|| io::stderr().write_all(secrets::scrub(text).as_bytes()));
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        print(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
