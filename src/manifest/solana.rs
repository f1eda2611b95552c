//! The `events` and `calls` of a Solana chain.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    decoded::{Filler, Tables},
    error::{Result, loosely},
    place::{OrAt, Place},
    spec::DecodedSpec,
    values::{choose, conditions, one_of, warn_once},
};
use crate::{
    chain::{
        Alias, Condition, ItemDecoder, Request,
        solana::{
            BatchDecoder, Carrier, Definition, INSTRUCTIONS, Idl, LOGS, PUBLIC_KEY, ProgramDecoder,
            SOLANA, Unknown,
        },
    },
    model::table::{Table, snake_case},
};

const BUILT_IN: &str = "spl-token";
/// The built-in instruction that only Token-2022 has, and that program.
const WITH_FEE: &str = "transfer_checked_with_fee";
const TOKEN_2022: &str = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb";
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
        let wants_fee = file == BUILT_IN
            && spec.instruction.as_deref().is_some_and(|name| loosely(name) == loosely(WITH_FEE));
        let own = if wants_fee { Some(TOKEN_2022) } else { idl.address() };
        let programs = match (place.key("address"), own) {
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

    fn is_built_in(&self) -> bool {
        self.spec.idl.as_deref() == Some(BUILT_IN)
    }

    fn wanted(&self) -> Option<&String> {
        self.spec.instruction.as_ref().or(self.spec.event.as_ref())
    }

    /// The one definition that the entry names, or else all that can be used.
    fn definitions(&self, word: &str) -> Result<Vec<Definition>> {
        let (group, idl) = (format!("{word}s"), self.place.key("idl"));
        let names = self.idl.names(&group);
        if let Some(wanted) = self.wanted() {
            let what = format!("{word} in the IDL named");
            let at = choose(wanted, names.iter().copied(), &what, &self.place.key(word))?;
            let definition = self.idl.definition(&group, at);
            return Ok(vec![definition.map_err(|why| format!("{why}. Mend the IDL")).or_at(&idl)?]);
        }
        let (mut usable, faults): (Vec<_>, Vec<_>) =
            (0..names.len()).map(|at| self.idl.definition(&group, at)).partition_result();
        if usable.is_empty() {
            return Err(idl.error(match faults.first() {
                Some(why) => format!("{why}. Mend the IDL"),
                None => format!("the IDL has no {group}: remove this entry"),
            }));
        }
        for why in faults {
            warn_once(format!("{}: {why}. It is left out", idl.text()?));
        }
        let programs = self.programs.values().unwrap_or_default();
        if self.is_built_in() && programs.iter().all(|it| Some(it.as_str()) == self.idl.address()) {
            usable.retain(|definition| definition.name != WITH_FEE);
        }
        Ok(usable)
    }

    /// `word` is `instruction` or `event`.
    fn add(&self, word: &str, carriers: &[Carrier], tables: &mut Tables<'a>) -> Result<()> {
        let is_whole = self.wanted().is_none();
        let definitions = self.definitions(word)?.into_iter().map(|mut definition| {
            definition.may_end_early &= !self.is_built_in();
            Arc::new(definition)
        });
        let definitions = definitions
            .unique_by(|it| (snake_case(&it.name), it.discriminators[0].clone()))
            .collect_vec();
        for &carrier in carriers {
            let decoders = definitions
                .iter()
                .map(|it| ProgramDecoder::new(it.clone(), carrier, self.spec.include_failed))
                .collect_vec();
            let shapes = definitions.iter().map(|it| snake_case(&it.name)).zip(&decoders);
            let shapes = shapes.map(|(part, decoder)| (part, decoder.table(""))).into_group_map();
            for (at, (definition, decoder)) in definitions.iter().zip(decoders).enumerate() {
                let mut part = snake_case(&definition.name);
                if !shapes[&part].iter().all_equal() {
                    part = format!("{part}_{}", const_hex::encode(&definition.discriminators[0]));
                }
                let table =
                    decoder.table(&self.spec.table_name(is_whole.then_some(&*part), &self.place)?);
                if is_whole && self.is_built_in() && definition.name == WITH_FEE {
                    tables.optional.push(table.name.clone());
                }
                if at == 0 && is_whole && !self.is_built_in() && !self.place.key("where").exists() {
                    let unknown = Unknown::new(&definitions, carrier, self.spec.include_failed);
                    let request = self.request(carrier, &[vec![]], false);
                    self.fill(table.clone(), request, Arc::new(unknown), None, tables)?;
                }
                self.add_definition(table, definition, decoder, carrier, tables)?;
            }
        }
        Ok(())
    }

    fn add_definition(
        &self,
        table: Table,
        definition: &Definition,
        decoder: ProgramDecoder,
        carrier: Carrier,
        tables: &mut Tables<'a>,
    ) -> Result<()> {
        let accounts = self.account_filters(definition)?;
        let request = |discriminators: &[Vec<u8>]| {
            let mut request = self.request(carrier, discriminators, self.idl.is_old);
            request.filters.extend(accounts.iter().map(|(at, allowed)| {
                (SOLANA.kinds[INSTRUCTIONS].filter(&format!("a{at}")), allowed.clone())
            }));
            request
        };
        let (usual, others) = definition.discriminators.split_at(1);
        let alias = match others {
            _ if self.is_built_in() => Some(Alias {
                // No source can filter by the accounts of what a batch wraps.
                filters: self.request(carrier, &[vec![BatchDecoder::DISCRIMINATOR]], false).filters,
                decoder: Arc::new(BatchDecoder {
                    wrapped: decoder.clone(),
                    accounts: accounts.clone(),
                }),
            }),
            [] => None,
            _ => {
                Some(Alias { filters: request(others).filters, decoder: Arc::new(decoder.clone()) })
            }
        };
        self.fill(table, request(usual), Arc::new(decoder), alias, tables)
    }

    /// Very old programs write their events as plain logs.
    fn request(&self, carrier: Carrier, discriminators: &[Vec<u8>], plain_logs: bool) -> Request {
        let kind = &SOLANA.kinds[carrier.kind()];
        let mut filters = vec![("programId", self.programs.clone())];
        if carrier.kind() == LOGS {
            filters.push((
                "kind",
                Condition::one_of(
                    ["data"].into_iter().chain(plain_logs.then_some("log")).map(String::from),
                ),
            ));
        } else {
            let prefixes = discriminators.iter().map(|own| carrier.prefix(own)).collect_vec();
            let start = |prefix: &Vec<u8>| {
                const_hex::encode_prefixed(&prefix[..prefix.len().min(LONGEST_PREFIX)])
            };
            if prefixes.iter().all(|prefix| !prefix.is_empty()) {
                filters.push(("discriminator", Condition::one_of(prefixes.iter().map(start))));
            }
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

    /// The entry's `where`, by the accounts' positions.
    fn account_filters(&self, definition: &Definition) -> Result<Vec<(usize, Condition)>> {
        let mut filters = vec![];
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
            filters.push((at, one_of(&place, |text| PUBLIC_KEY.normalize(text))?));
        }
        Ok(filters)
    }

    fn fill(
        &self,
        table: Table,
        request: Request,
        decoder: Arc<dyn ItemDecoder>,
        alias: Option<Alias>,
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
                alias,
            },
        )
    }
}
