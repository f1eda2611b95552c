//! A user's own statements.

use anyhow::Result;

use super::{
    ClickHouseSettings,
    client::{Client, ENDLESS, Lines},
    text::{self, TextRow},
};

const FORMAT: &str = "TabSeparatedWithNamesAndTypes";

pub struct Console(Client);

pub struct Answer {
    /// Each column's name, and whether it holds numbers. There are none where a statement has no
    /// result, or names a format of its own.
    pub columns: Vec<(String, bool)>,
    lines: Lines,
}

impl Console {
    pub fn new(settings: ClickHouseSettings) -> Result<Self> {
        Client::new(settings).map(Self)
    }

    pub fn statements(script: &str) -> Vec<&str> {
        text::statements(script)
    }

    pub async fn ask(&self, statement: &str) -> Result<Answer> {
        let parameters = [("database", &*self.0.settings.database), ("default_format", FORMAT)];
        let request = self.0.request(&parameters, ENDLESS).body(statement.to_owned());
        let (mut lines, mut columns) = (self.0.send(request).await?, vec![]);
        if lines.response.headers().get("x-clickhouse-format").is_some_and(|name| name == FORMAT) {
            let (names, types) = (lines.next().await?, lines.next().await?);
            let [names, types] = [names, types].map(|row| row.into_iter().flatten().flatten());
            columns.extend(names.zip(types.map(|ty| is_number(&ty))));
        }
        Ok(Answer { columns, lines })
    }
}

impl Answer {
    pub async fn row(&mut self) -> Result<Option<TextRow>> {
        self.lines.next().await
    }

    /// The next piece of an answer that has no columns.
    pub async fn bytes(&mut self) -> Result<Option<bytes::Bytes>> {
        Ok(self.lines.response.chunk().await.map_err(reqwest::Error::without_url)?)
    }
}

fn is_number(ty: &str) -> bool {
    let ty = ty.trim_start_matches("LowCardinality(").trim_start_matches("Nullable(");
    ["Int", "UInt", "Float", "Decimal"].iter().any(|number| ty.starts_with(number))
}
