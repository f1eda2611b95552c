//! A chain's `handlers` and `fetch`.

use std::{path::PathBuf, sync::Arc};

use url::Url;

use super::{
    error::Result,
    place::{OrAt, Place},
    root::{Chain, Manifest},
};
use crate::{
    chain::Plan,
    handlers::{FetchSettings, Layout, Program, declarations},
    support::secrets,
};

impl Chain<'_> {
    pub fn program(&self, plan: &Plan) -> Result<Option<Arc<Program>>> {
        let (Some(file), place) = (self.part(&["handlers"])?.handlers, self.place.key("handlers"))
        else {
            return Ok(None);
        };
        let schema = self.manifest.entities()?;
        let schema = schema
            .ok_or(
                "handlers fill entities, and the manifest has none: add `entities: schema.graphql`",
            )
            .or_at(&place)?;
        place.file()?;
        let program = Program::load(
            &self.manifest.0.folder,
            file.trim(),
            Layout::new(plan, &schema, &self.mappings()?),
        );
        let program = program.or_at(&place)?;
        let own = program.modules.iter().filter(|module| !module.name.contains("node_modules/"));
        own.for_each(|module| place.document.note(self.manifest.folder().join(&module.name)));
        Ok(Some(program.into()))
    }

    pub fn has_handlers(&self) -> bool {
        !self.place.key("handlers").items().is_empty()
    }

    pub fn fetch_settings(&self) -> Result<FetchSettings> {
        self.part(&["fetch"])?;
        let (place, mut settings) = (self.place.key("fetch"), FetchSettings::default());
        for entry in place.key("allow").items() {
            if entry.text()?.trim() == "*" {
                settings.is_open = true;
                continue;
            }
            let url = web_address(&entry)?;
            if url.path() != "/" || url.as_str().contains('*') {
                return Err(entry.error(
                    "this takes an origin like `https://ipfs.io`, or `*` for all public ones",
                ));
            }
            settings.origins.push(url.origin());
        }
        if let Some(gateway) = place.key("ipfsGateway").items().first() {
            let mut url = web_address(gateway)?;
            url.set_path(&format!(
                "{}/ipfs/",
                url.path().trim_end_matches('/').trim_end_matches("/ipfs")
            ));
            secrets::hide_url(&url);
            settings.ipfs_gateway = Some(url);
        }
        Ok(settings)
    }
}

fn web_address(place: &Place<'_>) -> Result<Url> {
    let url = place.text()?.trim().parse::<Url>().ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none());
    url.ok_or("this needs an address like `https://ipfs.io`").or_at(place)
}

impl Manifest {
    pub fn chains_with_handlers(&self) -> impl Iterator<Item = Chain<'_>> {
        let chains =
            self.root().key("chains").keys().filter_map(|name| self.chain(Some(name)).ok());
        chains.filter(Chain::has_handlers)
    }

    /// The file that declares the handlers' types, and its text. Chains that cannot be read are
    /// left out.
    pub fn declarations(&self) -> Result<Option<(PathBuf, String)>> {
        let Some(schema) = self.entities()? else { return Ok(None) };
        let layout_of = |chain: Chain<'_>| {
            Some(Layout::new(&chain.plan().ok()?, &schema, &chain.mappings().ok()?))
        };
        let layout = self.chains_with_handlers().filter_map(layout_of).reduce(|mut all, own| {
            all.tables.extend(own.tables);
            all
        });
        Ok(layout.map(|layout| (self.0.folder.join("squid.d.ts"), declarations(&layout))))
    }
}
