//! The `events` and `calls` of a Solana chain.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    decoded::{Filler, Tables},
    error::Result,
    place::{OrAt, Place},
    spec::DecodedSpec,
    values::{choose, conditions, one_of},
};
use crate::{
    chain::{
        Condition, ItemDecoder, Request,
        solana::{
            Carrier, Definition, INSTRUCTIONS, Idl, LOGS, PUBLIC_KEY, ProgramDecoder, SOLANA,
            Unknown,
        },
    },
    model::table::{Table, snake_case},
};

const BUILT_IN: &str = "spl-token";
/// The longest prefix, and the number of accounts, that the Portal filters by.
const LONGEST_PREFIX: usize = 16;
const FILTERED_ACCOUNTS: usize = 16;

pub fn read<'a>(chain: &Place<'a>, tables: &mut Tables<'a>) -> Result<()> {
    for place in chain.key("calls").items() {
        place.forbid(&["event"], "only `events` take this")?;
        Entry::read(&place)?.add("instruction", &[Carrier::Instruction], tables)?;
    }
    for place in chain.key("events").items() {
        place.forbid(&["instruction", "where"], "only `calls` take this")?;
        Entry::read(&place)?.add("event", &[Carrier::InnerInstruction, Carrier::Log], tables)?;
    }
    Ok(())
}

struct Entry<'a> {
    place: Place<'a>,
    spec: DecodedSpec,
    idl: Idl,
    programs: Condition,
}

impl<'a> Entry<'a> {
    fn read(place: &Place<'a>) -> Result<Self> {
        place.forbid(
            &["signature", "abi", "function", "internal", "include"],
            "only EVM chains take this",
        )?;
        let spec = DecodedSpec::read(place)?;
        let (file, text) = match spec.idl.as_deref() {
            None => {
                return Err(place.error(format!(
                    "this needs an `idl`: name an Anchor IDL file, or `{BUILT_IN}`"
                )));
            }
            Some(BUILT_IN) => (BUILT_IN.into(), Idl::SPL_TOKEN.into()),
            Some(_) => place.key("idl").file()?,
        };
        let idl =
            Idl::parse(&text).map_err(|why| format!("{file} {why}")).or_at(&place.key("idl"))?;
        let programs = match (place.key("address"), idl.address()) {
            (given, _) if given.exists() => one_of(&given, |text| PUBLIC_KEY.normalize(text))?,
            (_, Some(own)) => {
                Condition::one_of([PUBLIC_KEY.normalize(own).or_at(&place.key("idl"))?])
            }
            _ => {
                return Err(
                    place.error(format!("{file} does not name its program: add its `address`"))
                );
            }
        };
        Ok(Self { place: place.clone(), spec, idl, programs })
    }

    /// `word` is `instruction` or `event`.
    fn add(&self, word: &str, carriers: &[Carrier], tables: &mut Tables<'a>) -> Result<()> {
        let (group, place) = (format!("{word}s"), &self.place);
        let (names, wanted) =
            (self.idl.names(&group), self.spec.instruction.as_ref().or(self.spec.event.as_ref()));
        let chosen = match wanted {
            Some(wanted) => {
                vec![choose(
                    wanted,
                    names.iter().copied(),
                    &format!("{word} in the IDL named"),
                    &place.key(word),
                )?]
            }
            None if names.is_empty() => {
                return Err(place
                    .key("idl")
                    .error(format!("the IDL has no {group}: remove this entry")));
            }
            None => (0..names.len()).collect(),
        };
        let definitions: Vec<_> = chosen
            .into_iter()
            .map(|at| self.idl.definition(&group, at).map(Arc::new))
            .try_collect()
            .or_at(&place.key("idl"))?;
        for (&carrier, (at, definition)) in
            carriers.iter().cartesian_product(definitions.iter().enumerate())
        {
            let decoder =
                ProgramDecoder::new(definition.clone(), carrier, self.spec.include_failed);
            let part = wanted.is_none().then(|| snake_case(&definition.name));
            let table = decoder.table(&self.spec.table_name(part.as_deref(), place)?);
            if at == 0
                && wanted.is_none()
                && self.spec.idl.as_deref() != Some(BUILT_IN)
                && !place.key("where").exists()
            {
                let unknown = Unknown::new(&definitions, carrier, self.spec.include_failed);
                self.fill(
                    table.clone(),
                    self.request(carrier, &[], false),
                    Arc::new(unknown),
                    tables,
                )?;
            }
            let mut request = self.request(carrier, &definition.discriminator, self.idl.is_old);
            self.filter_accounts(definition, &mut request)?;
            self.fill(table, request, Arc::new(decoder), tables)?;
        }
        Ok(())
    }

    /// Very old programs write their events as plain logs.
    fn request(&self, carrier: Carrier, discriminator: &[u8], plain_logs: bool) -> Request {
        let (kind, prefix) = (&SOLANA.kinds[carrier.kind()], carrier.prefix(discriminator));
        let mut filters = vec![("programId", self.programs.clone())];
        if carrier.kind() == LOGS {
            filters.push((
                "kind",
                Condition::one_of(
                    ["data"].into_iter().chain(plain_logs.then_some("log")).map(String::from),
                ),
            ));
        } else {
            let start = const_hex::encode_prefixed(&prefix[..prefix.len().min(LONGEST_PREFIX)]);
            filters.extend(
                (!prefix.is_empty()).then(|| ("discriminator", Condition::one_of([start]))),
            );
            filters.extend(
                (!self.spec.include_failed).then_some(("isCommitted", Condition::Flag(true))),
            );
        }
        Request {
            kind: carrier.kind(),
            filters: filters
                .into_iter()
                .map(|(name, condition)| (kind.filter(name), condition))
                .collect(),
            relations: kind
                .relations
                .iter()
                .positions(|relation| relation.name == "transaction")
                .collect(),
            ..Request::default()
        }
    }

    fn filter_accounts(&self, definition: &Definition, request: &mut Request) -> Result<()> {
        for (key, place) in conditions(&self.place.key("where"))? {
            let accounts = definition.accounts.iter().take(FILTERED_ACCOUNTS).map(String::as_str);
            let at = choose(
                key,
                accounts,
                &format!(
                    "account among the first {FILTERED_ACCOUNTS} of {} named",
                    definition.name
                ),
                &place,
            )?;
            request.filters.insert(
                SOLANA.kinds[INSTRUCTIONS].filter(&format!("a{at}")),
                one_of(&place, |text| PUBLIC_KEY.normalize(text))?,
            );
        }
        Ok(())
    }

    fn fill(
        &self,
        table: Table,
        request: Request,
        decoder: Arc<dyn ItemDecoder>,
        tables: &mut Tables<'a>,
    ) -> Result<()> {
        let kind = &SOLANA.kinds[request.kind];
        tables.add(
            table,
            request,
            decoder,
            Filler {
                place: self.place.clone(),
                selector: kind.filter("programId"),
                contract: kind.field("programId"),
            },
        )
    }
}
