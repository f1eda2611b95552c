//! A mapping file, cut into statements so that an error can name its line.

use std::sync::LazyLock;

use regex::Regex;

use crate::support::{
    sql_text::{Token, tokens},
    text_file::line_at,
};

/// These would end or outlast the batch's transaction.
const REFUSED: [&str; 11] = [
    "begin", "start", "commit", "end", "rollback", "abort", "prepare", "copy", "reset", "discard",
    "vacuum",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub file: String,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub line: usize,
    pub text: String,
}

static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^create\s+(?:or\s+replace\s+)?(function|procedure)\b")
        .expect("a valid pattern")
});

impl Mapping {
    /// The error has a line and a reason.
    pub fn parse(file: &str, text: &str) -> Result<Self, (usize, String)> {
        let (mut statements, mut line, mut counted) = (vec![], 1, 0);
        let significant: Vec<_> =
            tokens(text)?.into_iter().filter(|token| !token.is_comment()).collect();
        for tokens in
            significant.split(|token| token.text == ";").filter(|tokens| !tokens.is_empty())
        {
            let (first, last) = (&tokens[0], &tokens[tokens.len() - 1]);
            line += text[counted..first.at].matches('\n').count();
            counted = first.at;
            if let Some((at, why)) = first_mistake(tokens, text) {
                return Err((line_at(text, at), why));
            }
            let word = |at: usize| {
                tokens.get(at).map(|token| token.text.to_ascii_lowercase()).unwrap_or_default()
            };
            if REFUSED.contains(&word(0).as_str())
                || (word(0) == "set" && !matches!(word(1).as_str(), "local" | "constraints"))
            {
                let remedy = if word(0) == "set" {
                    "write `set local`"
                } else {
                    "remove it, or put PL/pgSQL inside `do $$ … $$`"
                };
                return Err((
                    line,
                    format!(
                        "a mapping runs inside its batch's transaction, so it cannot use `{}`: \
                         {remedy}",
                        word(0)
                    ),
                ));
            }
            statements
                .push(Statement { line, text: text[first.at..last.at + last.text.len()].into() });
        }
        Ok(Self { file: file.into(), statements })
    }
}

/// What Postgres would take without a word, and never as it was meant. Returns its place in `text`,
/// and why. The tokens have no comments.
fn first_mistake(tokens: &[Token<'_>], text: &str) -> Option<(usize, String)> {
    tokens.iter().enumerate().find_map(|(at, token)| {
        let clock = stopped_clock(tokens, at).map(|why| (token.at, why));
        clock.or_else(|| silent_mistake(token, &text[..token.at]))
    })
}

fn silent_mistake(token: &Token<'_>, before: &str) -> Option<(usize, String)> {
    static MISTAKE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{[A-Za-z_]\w*(:-[^}]*)?\}|\b0[xX][[:xdigit:]]{40}([[:xdigit:]]{24})?\b")
            .expect("a valid pattern")
    });
    static FOLDED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(lower\s*\(|ilike)\s*$").expect("a valid pattern"));
    if let Some(tag) =
        token.text.strip_prefix('$').and_then(|rest| rest.find('$')).map(|length| length + 2)
    {
        let body = &token.text[tag..];
        let mut inner = tokens(&body[..body.len().saturating_sub(tag)]).ok()?;
        inner.retain(|inner| !inner.is_comment());
        return first_mistake(&inner, body).map(|(at, why)| (token.at + tag + at, why));
    }
    MISTAKE.find_iter(token.text).find_map(|found| {
        let (written, lower) = (found.as_str(), found.as_str().to_ascii_lowercase());
        let why = if written.starts_with('$') {
            format!(
                "a mapping has no variables, so `{written}` would stay as it is: give the chain \
                 `constants: {{name: \"{written}\"}}`, and write current_setting('chain.name')"
            )
        } else if lower != written
            && !FOLDED
                .is_match(&before[before.floor_char_boundary(before.len().saturating_sub(40))..])
        {
            format!(
                "squid stores hex in lower case, so `{written}` would match nothing: write {lower}"
            )
        } else {
            return None;
        };
        Some((token.at + found.start(), why))
    })
}

/// These stand still within a transaction, so no comparison of batches would show them.
fn stopped_clock(tokens: &[Token<'_>], at: usize) -> Option<String> {
    let word =
        |at: usize| tokens.get(at).map(|it| it.text.to_ascii_lowercase()).unwrap_or_default();
    let is_clock = match word(at).as_str() {
        "now" | "transaction_timestamp" => word(at + 1) + &word(at + 2) == "()",
        "current_timestamp" | "current_date" | "current_time" | "localtimestamp" | "localtime" => {
            at.checked_sub(1).is_none_or(|before| word(before) != ".")
        }
        _ => false,
    };
    is_clock.then(|| {
        format!(
            "`{}` is the time of the batch, so a backfill, the tip and a rebuild would store \
             different values: use block_timestamp, or clock_timestamp() in a message",
            word(at)
        )
    })
}

impl Statement {
    /// What it does, whatever its spacing and its comments.
    pub fn essence(&self) -> impl Iterator<Item = &str> {
        let tokens = tokens(&self.text).unwrap_or_default();
        tokens.into_iter().filter(|token| !token.is_comment()).map(|Token { text, .. }| text)
    }

    /// Also inside quotes, where PL/pgSQL and dynamic SQL are.
    pub fn mentions(&self, name: &str) -> bool {
        self.find(name).next().is_some()
    }

    /// A guess, for messages and tuning.
    pub fn writes(&self, table: &str) -> bool {
        let follows_verb = |at: usize| {
            let before = self.text[..at].trim_end_matches('"').trim_end().to_ascii_lowercase();
            ["into", "update", "delete from", "truncate", "table"]
                .iter()
                .any(|verb| before.ends_with(verb))
        };
        self.find(table).any(follows_verb)
    }

    /// Whether it can update one row again and again, which a plain statement cannot.
    pub fn may_repeat_updates(&self) -> bool {
        let is_block = self.essence().next().is_some_and(|word| word.eq_ignore_ascii_case("do"));
        (is_block || ROUTINE.is_match(&self.text)) && self.mentions("update")
    }

    /// Whether it names a table together with its schema.
    pub fn qualifies(&self, schema: &str, name: &str) -> bool {
        let after_schema = |at: usize| {
            self.text[..at]
                .trim_end_matches('"')
                .strip_suffix('.')
                .map(|before| before.trim_end_matches('"'))
        };
        let is_schema = |before: &str| {
            before
                .rsplit(|c| !is_word(c))
                .next()
                .is_some_and(|word| word.eq_ignore_ascii_case(schema))
        };
        self.find(name).filter_map(after_schema).any(is_schema)
    }

    fn find(&self, name: &str) -> impl Iterator<Item = usize> {
        let (text, name) = (self.text.to_ascii_lowercase(), name.to_ascii_lowercase());
        let stands_alone = |&at: &usize| {
            !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
        };
        text.match_indices(&name)
            .map(|(at, _)| at)
            .filter(stands_alone)
            .collect::<Vec<_>>()
            .into_iter()
    }

    /// The function or procedure that it defines, as Postgres stores its name.
    pub fn routine_name(&self) -> Option<String> {
        ROUTINE.find(&self.text)?;
        let name = self.essence().take_while(|&token| token != "(").last()?;
        Some(if name.starts_with('"') {
            name.trim_matches('"').into()
        } else {
            name.to_ascii_lowercase()
        })
    }

    /// A routine's definition in a form that can be run again, whatever the search path. `schema`
    /// is quoted.
    pub fn runnable_in(&self, schema: &str) -> String {
        let Some(head) = ROUTINE.captures(&self.text) else { return self.text.clone() };
        let is_qualified =
            self.essence().take_while(|&token| token != "(").any(|token| token == ".");
        let prefix = if is_qualified { String::new() } else { format!(" {schema}.") };
        format!("create or replace {}{prefix}{}", &head[1], &self.text[head[0].len()..])
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_procedural_updates_can_repeat() {
        let text = "update t set n = 1; DO $$ begin update t set n = 1; end $$; create function \
                    f() returns int as 'select 1'";
        let statements = Mapping::parse("m.sql", text).unwrap().statements;
        assert_eq!(
            statements.iter().map(Statement::may_repeat_updates).collect::<Vec<_>>(),
            [false, true, false]
        );
    }

    #[test]
    fn statements_end_only_at_their_own_semicolons() {
        let text = "-- one; two\nselect ';', \";\", e'\\';' /* ; /* ; */ ; */;\n\ndo $x$ begin \
                    $$;$$; end $x$;;\n select 1 -- end";
        let mapping = Mapping::parse("m.sql", text).unwrap();
        let found: Vec<_> = mapping
            .statements
            .iter()
            .map(|statement| (statement.line, statement.text.as_str()))
            .collect();
        assert_eq!(
            found,
            [
                (2, "select ';', \";\", e'\\';'"),
                (4, "do $x$ begin $$;$$; end $x$"),
                (5, "select 1")
            ]
        );
    }

    #[test]
    fn refuses_what_would_end_the_transaction() {
        assert_eq!(Mapping::parse("m.sql", "select 1;\nCOMMIT;").unwrap_err().0, 2);
        assert_eq!(Mapping::parse("m.sql", "select 1;\n\nselect 'open").unwrap_err().0, 3);
    }

    #[test]
    fn refuses_the_clock_but_not_words_like_it() {
        for text in ["NOW ()", "pg_catalog.now()", "Current_Date", "$$ select now() $$"] {
            let (line, why) = Mapping::parse("m.sql", &format!("select\n{text}")).unwrap_err();
            assert!(line == 2 && why.contains("block_timestamp"), "{text}: {why}");
        }
        let harmless = "with now (t) as -- for now\n(select 'now()', snow(), it.current_date)";
        assert!(Mapping::parse("m.sql", harmless).is_ok());
    }

    #[test]
    fn routines_are_named_as_postgres_names_them() {
        let name = |text: &str| Statement { line: 1, text: text.into() }.routine_name();
        assert_eq!(name("CREATE FUNCTION app.Price (a int) returns int").as_deref(), Some("price"));
        assert_eq!(name("create or replace procedure \"Fill\"()").as_deref(), Some("Fill"));
        assert_eq!(name("select price(1)"), None);
    }

    #[test]
    fn finds_whole_names_only() {
        let statement =
            Statement { line: 1, text: "select from BATCH_transfers, \"public\".pools".into() };
        assert!(statement.mentions("batch_transfers") && !statement.mentions("transfers"));
        assert!(statement.qualifies("public", "pools") && !statement.qualifies("lic", "pools"));
    }
}
