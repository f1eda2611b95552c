//! A statement counts the rows and bytes that it has made so far, and fails as soon as they are too
//! many. The counts are settings of the transaction, there being no other variables in plain SQL.

use super::{Compiler, json::Json};
use crate::sink::postgres::sql::literal;

/// Where the counts start.
pub const SESSION: &str =
    "set squid.rows = 0; set squid.top = 0; set squid.nested = 0; set squid.repeated = 0";

const ALLOWANCE: &str = "$1";
/// A nested row is copied into each row around it, and counts each time.
const NESTED_ALLOWANCES: u8 = 3;

/// The planner tries many orders of a list's joins, so each weighs this much more than the last, as
/// bytes of SQL.
const JOIN_BYTES: usize = 2048;
/// Past this many joins, an `exists` is not made one.
const MAX_JOINED_EXISTS: usize = 6;

const MARK: &str = "squid stops: ";
const TOO_LARGE: &str = "too large";

/// Why a statement has ended itself.
pub enum Stop<'a> {
    TooLarge,
    /// In words for the client.
    Because(&'a str),
}

impl<'a> Stop<'a> {
    /// From the message of a failed cast.
    pub fn read(message: &'a str) -> Option<Self> {
        let (words, _) = message.split_once(MARK)?.1.split_once('|')?;
        Some(if words == TOO_LARGE { Self::TooLarge } else { Self::Because(words) })
    }
}

/// An expression that fails with these words. Were it constant, the planner would fail in advance.
pub fn stop(words: &str) -> String {
    format!("({} || timeofday())::int::text", literal(&format!("{MARK}{words}|")))
}

/// `text`, unless it is too large by itself.
pub fn fitting(text: &str) -> String {
    let stop = stop(TOO_LARGE);
    format!("case when octet_length({text}) > {ALLOWANCE} then {stop} else {text} end")
}

fn counted(name: &str, more: &str, most: &str, words: &str, text: &str) -> String {
    let count = format!("current_setting('squid.{name}')");
    format!(
        "case when set_config('squid.{name}', ({count}::bigint + {more})::text, true)::bigint > \
         {most} then {} else {text} end",
        stop(words)
    )
}

impl Compiler<'_> {
    pub fn weigh_join(&mut self) {
        self.joins += 1;
        self.join_bytes += self.joins * JOIN_BYTES;
    }

    /// Returns what the `select` of an `exists` has to end with.
    pub fn weigh_exists(&mut self) -> &'static str {
        if self.joins < MAX_JOINED_EXISTS {
            self.weigh_join();
            return "";
        }
        self.join_bytes += JOIN_BYTES;
        " offset 0"
    }

    /// `text`, after counting this many rows.
    pub fn within_rows(&self, rows: &str, text: &str) -> String {
        let most = self.limits.rows.to_string();
        let words = format!(
            "the response has more than the limit of {most} rows: ask for fewer, or page \
             (api.limits.rows)"
        );
        counted("rows", rows, &most, &words, text)
    }

    /// A column with a row's JSON, after counting its bytes.
    pub fn within_bytes(&self, column: &str) -> String {
        let (name, most) = match self.depth {
            0 => ("top", ALLOWANCE.into()),
            _ => ("nested", format!("{ALLOWANCE} * {NESTED_ALLOWANCES}")),
        };
        counted(name, &format!("octet_length({column})"), &most, TOO_LARGE, column)
    }

    /// The JSON of a stored value. A row is counted only once it is whole, and aliases can repeat a
    /// long value thousands of times before then.
    pub fn shown(&mut self, stored: &str, json: Json) -> Json {
        if self.shown.insert(stored.into()) {
            return json;
        }
        let text = json.into_sql();
        Json::sql(counted(
            "repeated",
            &format!("octet_length({text})"),
            ALLOWANCE,
            TOO_LARGE,
            &text,
        ))
    }

    /// The aggregate that joins a column's texts with commas.
    pub fn joined(&self, column: &str, filter: &str) -> String {
        format!("coalesce(string_agg({}, ','){filter}, '')", self.within_bytes(column))
    }

    /// A JSON list of the column `item`. The `select` has a `limit` or an `offset`, so that
    /// Postgres works the column out only once.
    pub fn listed(&self, select: &str) -> Json {
        let items = self.within_rows("count(*)", &self.joined("item", ""));
        Json::list(format!("(select {items} from ({select}) list)"))
    }
}
