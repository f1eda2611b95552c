//! Filters, as conditions.

use itertools::Itertools;

use super::{
    Compiler, Result,
    scope::{At, Scope},
};
use crate::api::{
    model::{Field, Kind},
    query::Filter,
};

/// A quarter of what `cost` takes for a key, which may be several of these filters.
const FILTER_BYTES: usize = 256;

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " and ").unwrap_or_else(|| "true".into())
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " or ").unwrap_or_else(|| "false".into())
}

fn joined(conditions: impl IntoIterator<Item = String>, word: &str) -> Option<String> {
    Some(conditions.into_iter().join(word))
        .filter(|sql| !sql.is_empty())
        .map(|sql| format!("({sql})"))
}

impl<'a> Compiler<'a> {
    pub fn filter(
        &mut self,
        scope: &mut Scope<'a>,
        at: &At<'a>,
        filter: &Filter<'a>,
    ) -> Result<String> {
        self.spend(match filter {
            Filter::Test(_, _, texts) => texts.iter().flatten().map(|it| it.len() + 16).sum(),
            _ => 0,
        })?;
        let mut each = |parts: &[Filter<'a>]| {
            parts.iter().map(|part| self.filter(scope, at, part)).collect::<Result<Vec<_>>>()
        };
        Ok(match filter {
            Filter::All(parts) => all(each(parts)?),
            Filter::Any(parts) => any(each(parts)?),
            Filter::Not(inner) => format!("not ({})", self.filter(scope, at, inner)?),
            Filter::Fails(inner) => format!("({}) is not true", self.filter(scope, at, inner)?),
            Filter::IsNull(name) => self.is_null(scope, at, name)?,
            Filter::Test(name, test, texts) => self.test(at, name, *test, texts)?,
            Filter::Within(name, inner) if self.can_step(at.field(name)?) => {
                let target = self.step(scope, at, name)?;
                self.filter(scope, &target, inner)?
            }
            Filter::Within(name, inner) => self.exists(at, at.field(name)?, Some(inner))?,
            Filter::Exists(name, inner) => self.exists(at, at.field(name)?, inner.as_deref())?,
        })
    }

    /// An interface repeats a filter for each of its types, and a step through one multiplies that.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.filter_bytes += FILTER_BYTES + bytes;
        if self.filter_bytes > (self.limits.cost as usize) << 10 {
            return Err("the filters are too large for all the types that they apply to: split \
                        the request (api.limits.cost)"
                .into());
        }
        Ok(())
    }

    fn is_null(&mut self, scope: &mut Scope<'a>, at: &At<'a>, name: &str) -> Result<String> {
        let field = at.field(name)?;
        Ok(match field.kind {
            Kind::Related { .. } if self.can_step(field) => {
                let target = self.step(scope, at, name)?;
                all(target.key().take(1).map(|key| format!("{} is null", target.stored(key))))
            }
            Kind::Related { .. } => format!("not {}", self.exists(at, field, None)?),
            Kind::Value(_) | Kind::RowId => format!("{} is null", at.native(field)),
            _ => format!("{} is null", at.stored(field)),
        })
    }

    fn exists(
        &mut self,
        at: &At<'a>,
        field: &Field,
        filter: Option<&Filter<'a>>,
    ) -> Result<String> {
        let mut cases = vec![];
        for member in self.targets(field) {
            let mut inner = self.scope(member);
            let row = inner.root.clone();
            let test = filter.map(|filter| self.filter(&mut inner, &row, filter)).transpose()?;
            let fence = self.weigh_exists();
            cases.push(format!(
                "exists (select from {} where {} and {}{fence})",
                inner.from(&inner.table),
                at.link(field, &row),
                all(test)
            ));
        }
        Ok(any(cases))
    }
}
